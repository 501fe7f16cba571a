// Says what the colours of the timeline stand for.

function showLegend(pathShown) {
  const entry = (colour, text, look) => element("span", {}, swatch(colour, look), text);
  const names = new Set(kinds.filter(({ type }) => type === "command").map(({ name }) => name));
  const entries = [...colours.keys()].filter((name) => names.has(name)).map((n) => nameButton(n));
  if (names.size > entries.length) entries.push(entry(data.grey[0], "other commands"));
  for (const type of ["block", ...HOLLOW].filter((one) => kinds.some(({ type }) => type === one))) {
    entries.push(entry(`var(--${type})`, type, type === "block" ? "" : "hollow"));
  }
  if (pathShown) {
    const bounds = BOUNDS.filter((bound) => kinds.some((what) => what.bound === bound));
    const entryOf = (bound) => entry(`var(--${bound})`, boundLabel({ bound }));
    entries.push("On the critical path:", ...bounds.map(entryOf));
  }
  fill(byId("legend"), entries);
}
