// The accounts, the functions and the lines: one at a time, under one filter.

function showTabs() {
  const trees = new Map(mainTables.map((table) => [table.name, new Tree(table, byId("totals"))]));
  let front;
  const press = switches(byId("tabs"), [...trees.keys()], (name) => {
    front = trees.get(name);
    for (const tree of trees.values()) tree.box.hidden = tree !== front;
    const { rows, top } = front.table;
    byId("fold").hidden = byId("unfold").hidden = rows.length === top.length;
    const matches = `${grouped(front.matches)} of ${count(rows.length, "row")} match`;
    byId("matches").textContent = front.kept ? matches : "";
  });
  // If only another table has matches, that one comes to the front.
  const bestTree = () => [front, ...trees.values()].find((tree) => tree.matches) ?? front;
  listen("filter", () => press(bestTree().table.name));
  byId("filter").addEventListener("input", ({ target }) =>
    announce("filter", target.value.trim().toLowerCase()),
  );
  byId("fold").addEventListener("click", () => front.foldWhere(() => true));
  byId("unfold").addEventListener("click", () => front.foldWhere(() => false));
  listen("show-row", ({ table }) => trees.has(table.name) && press(table.name));
  press(mainTables[0].name);
}
