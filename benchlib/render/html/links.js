// Leads from a choice to its row, its line and its place on the timeline, as far as it has them.

function linksOf(subject) {
  const { row, lines = [subject.at], span, lights, onPath } = subject;
  const link = (text, go, at = subject.at) => {
    const click = () => {
      choose({ ...subject, at });
      go();
    };
    return element("button", { class: "link", click }, text);
  };
  const links = [];
  for (const at of lines) {
    const line = sourceRows.get(at) ?? lineRows.get(at);
    if (line) links.push(link(at, () => line.table.tree.reveal(line), at));
  }
  const isListed = row && [...mainTables, tables.processes].includes(row.table);
  if (isListed && !(row.table === tables.lines && links.length)) {
    links.push(link("row", () => row.table.tree.reveal(row)));
  }
  const isLit = (what) => (onPath || what.type !== "path") && lights?.({ what });
  if (span || kinds.some(isLit)) {
    links.push(link("timeline", () => announce("show-spans")));
  }
  return links;
}

function showChoice() {
  byId("chosen").hidden = !choice;
  if (!choice) return;
  describeIn(byId("details"), choice.description);
  fill(byId("links"), linksOf(choice));
}
