// The account tree, which folds, sorts and filters.

const UNFOLDED_ROWS = 300; // A larger tree starts with as many levels as fit in this.

const valueOf = (row, column) => row.cells[column]?.[1] ?? 0;

// Give each row its parent and children, and return those at the top.
function linkRows(rows) {
  const top = [];
  const path = [];
  for (const row of rows) {
    path[row.depth] = row;
    row.parent = path[row.depth - 1];
    row.children = [];
    (row.parent?.children ?? top).push(row);
  }
  return top;
}

class Tree {
  order = null;
  shown = [];

  constructor(top) {
    this.top = top;
    this.body = byId("tree").tBodies[0];
    this.wholes = {};
    for (const column of ["wall", "device"]) {
      this.wholes[column] = top.reduce((sum, row) => sum + valueOf(row, column), 0);
    }
    const columns = [["account", "The account, kernel or transfer"], ...data.columns];
    byId("tree").tHead.append(element("tr", {}, ...columns.map((pair) => this.header(...pair))));
    byId("filter").addEventListener("input", () => this.filter());
    byId("fold").addEventListener("click", () => this.unfoldTo(0));
    byId("unfold").addEventListener("click", () => this.unfoldTo(Infinity));
    addEventListener("choice", () => this.mark());
    this.filter();
  }

  header(column, title) {
    const click = () => this.sort(column, header);
    const button = element("button", { class: "plain", title, click }, column);
    const header = element("th", { class: column in this.wholes ? "shared" : undefined }, button);
    return header;
  }

  sort(column, header) {
    const first = column === "account" ? "ascending" : "descending";
    const second = column === "account" ? "descending" : "ascending";
    const direction = header.getAttribute("aria-sort") === first ? second : first;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", direction);

    const sign = direction === "ascending" ? 1 : -1;
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    this.order = (a, b) =>
      sign *
      (column === "account" ? compare(a.label, b.label) : valueOf(a, column) - valueOf(b, column));
    this.draw();
  }

  // Keep the rows whose account or name holds the text, and the way down to them.
  filter() {
    const text = byId("filter").value.trim().toLowerCase();
    const holds = (name) => name.toLowerCase().includes(text);
    const matches = data.rows.filter((row) => holds(row.label) || holds(accountLabel(row.account)));
    this.kept = new Set();
    for (let row of matches) {
      for (; row && !this.kept.has(row); row = row.parent) this.kept.add(row);
    }
    byId("matches").textContent = text && `${matches.length} of ${data.rows.length} rows match`;
    const depths = [...this.kept].map((row) => row.depth).sort((a, b) => a - b);
    this.unfoldTo(depths.length > UNFOLDED_ROWS ? depths[UNFOLDED_ROWS] - 1 : Infinity);
  }

  unfoldTo(depth) {
    for (const row of data.rows) row.folded = row.depth >= depth;
    this.draw();
  }

  fold(row, folded) {
    row.folded = folded;
    this.draw();
    row.line.focus();
  }

  draw() {
    this.shown = [];
    const visit = (rows) => {
      const kept = rows.filter((row) => this.kept.has(row));
      for (const row of this.order ? kept.sort(this.order) : kept) {
        this.shown.push(row);
        row.line ??= this.line(row);
        if (row.children.length) row.line.setAttribute("aria-expanded", !row.folded);
        if (!row.folded) visit(row.children);
      }
    };
    visit(this.top);
    fill(
      this.body,
      this.shown.map((row) => row.line),
    );
    this.mark();
  }

  // The tree is one stop for the Tab key: the chosen row, or else the first.
  mark() {
    const stop = this.shown.includes(choice?.row) ? choice.row : this.shown[0];
    for (const row of this.shown) {
      row.line.setAttribute("aria-selected", row === choice?.row);
      row.line.tabIndex = row === stop ? 0 : -1;
    }
  }

  line(row) {
    const mark = row.isAccount ? element("span", { class: "twisty" }) : swatch(row.label);
    const attributes = {
      class: row.isAccount ? "account" : "operation",
      style: `--depth:${row.depth};${row.isAccount ? "" : `--fill:${coloursOf(row.label)[0]}`}`,
      "aria-level": row.depth + 1,
      keydown: (event) => this.key(event, row),
      click: ({ target }) =>
        target === mark && row.children.length ? this.fold(row, !row.folded) : this.toggle(row),
    };
    const cells = data.columns.map(([column]) => this.cell(row, column));
    const name = element("td", { title: row.label }, mark, row.label);
    return element("tr", attributes, name, ...cells);
  }

  cell(row, column) {
    const [text, value] = row.cells[column] ?? [""];
    if (!(column in this.wholes) || !text) return element("td", {}, text);
    const whole = this.wholes[column];
    const style = value ? `--share:${(100 * value) / whole}%` : "visibility:hidden";
    const title = value ? `${share(value, whole)} of all ${column} time` : undefined;
    return element("td", { title }, text, element("span", { class: "share", style }));
  }

  toggle(row) {
    choose(choice?.row === row && !choice.span ? null : rowChoice(row));
  }

  key(event, row) {
    const at = this.shown.indexOf(row);
    const open = row.children.length && !row.folded;
    const action = {
      ArrowDown: () => this.shown[at + 1]?.line.focus(),
      ArrowUp: () => this.shown[at - 1]?.line.focus(),
      Home: () => this.shown[0].line.focus(),
      End: () => this.shown.at(-1).line.focus(),
      ArrowLeft: () => (open ? this.fold(row, true) : row.parent?.line.focus()),
      ArrowRight: () => (open ? this.shown[at + 1]?.line.focus() : this.fold(row, false)),
      Enter: () => this.toggle(row),
      " ": () => this.toggle(row),
    }[event.key];
    if (!action || event.altKey) return;
    event.preventDefault();
    action();
  }
}
