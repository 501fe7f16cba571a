// The accounts, the functions and the lines: one at a time, under one filter.

class Tabs {
  matches = null; // How many rows of each table match the filter, if there is one.

  constructor() {
    this.trees = new Map(mainTables.map((table) => [table.name, new Tree(table, byId("totals"))]));
    this.press = switches(byId("tabs"), [...this.trees.keys()], (name) => this.show(name));
    byId("filter").addEventListener("input", () => this.filter());
    byId("fold").addEventListener("click", () => this.tree.foldWhere(() => true));
    byId("unfold").addEventListener("click", () => this.tree.foldWhere(() => false));
    listen("show-table", (name) => this.trees.has(name) && this.press(name));
    listen("clear-filter", () => this.clearFilter());
    this.press(mainTables[0].name);
  }

  show(name) {
    this.tree = this.trees.get(name);
    for (const tree of this.trees.values()) tree.box.hidden = tree !== this.tree;
    const { rows, top } = this.tree.table;
    byId("fold").hidden = byId("unfold").hidden = rows.length === top.length;
    byId("matches").textContent = this.matches
      ? `${grouped(this.matches.get(name))} of ${count(rows.length, "row")} match`
      : "";
  }

  // If only another table has matches, that one comes to the front.
  filter() {
    const text = byId("filter").value.trim().toLowerCase();
    const counts = new Map([...this.trees].map(([name, tree]) => [name, tree.filter(text)]));
    this.matches = text ? counts : null;
    for (const button of byId("tabs").children) {
      button.dataset.matches = text && grouped(counts.get(button.textContent));
    }
    const names = [this.tree.table.name, ...counts.keys()];
    this.press(names.find((name) => counts.get(name)) ?? names[0]);
    announce("filter", text);
  }

  clearFilter() {
    byId("filter").value = "";
    this.filter();
  }
}
