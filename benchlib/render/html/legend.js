// Says what the colours of the timeline stand for.

function showLegend(pathShown) {
  const entry = (look, text, style) =>
    element("span", {}, element("span", { class: `swatch ${look}`, style }), text);
  const names = new Set(kinds.filter(({ type }) => type === "command").map(({ name }) => name));
  const entries = [...colours.keys()].filter((name) => names.has(name)).map(nameButton);
  if (names.size > entries.length) {
    entries.push(entry("", "other commands", `background:${data.grey[0]}`));
  }
  for (const type of ["block", ...HATCHED]) {
    if (kinds.some((what) => what.type === type)) entries.push(entry(type, type));
  }
  const lists = [element("p", {}, ...entries)];
  if (pathShown) {
    const bounds = BOUNDS.filter((bound) => kinds.some((what) => what.bound === bound));
    const marks = bounds.map((bound) => entry("", bound, `background:var(--${bound})`));
    lists.push(element("p", {}, element("span", {}, "On the critical path:"), ...marks));
  }
  fill(byId("legend"), lists);
}
