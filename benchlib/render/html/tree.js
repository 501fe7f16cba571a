// A table whose rows fold, sort and filter.

const UNFOLDED_ROWS = 300; // A larger tree starts with as many levels as fit in this.
const DRAWN_ROWS = 400; // More are drawn on request, since a browser lays out tables slowly.
const NARROW_COLUMNS = 5; // On a phone, more than these do not fit side by side.
const TIMES_WITH_BARS = ["wall", "elapsed", "host", "waiting", "MPI", "building", "device"];
TIMES_WITH_BARS.push("before", "after");

const longestTime = (row) => largest(TIMES_WITH_BARS.map((column) => valueOf(row, column)));

const isChosen = (row) =>
  row === choice?.row || Boolean(row.table === tables.source && row.at && row.at === choice?.at);

class Tree {
  order = null;
  matches = 0; // How many rows the filter found.
  kept = null; // The rows that match the filter and those above them. Null without a filter.
  ownFolds = new Set();
  folds = this.ownFolds; // A filter has folds of its own, so that the reader's come back.
  shown = [];

  constructor(table, parent, limit = DRAWN_ROWS) {
    Object.assign(this, { table, limit });
    this.fullBar = largest(table.rows.map(longestTime));
    this.body = element("tbody");
    this.more = element("button");
    const headers = [[table.title], ...table.columns].map((pair) => this.header(...pair));
    const head = element("thead", {}, element("tr", {}, ...headers));
    const attributes = {
      class: table.columns.length > NARROW_COLUMNS ? "wide" : undefined,
      style: `--columns:${table.columns.length}`,
      role: "treegrid",
      "aria-label": table.title,
    };
    this.box = element(
      "div",
      { id: `${table.name}-table` },
      element("div", { class: "scroller" }, element("table", attributes, head, this.body)),
      this.more,
      element("p", { class: "footer" }, table.footer ?? ""),
    );
    parent.append(this.box);
    table.tree = this;
    listen("choice", () => this.mark());
    if (table === tables.source || mainTables.includes(table)) {
      listen("filter", (text) => this.filter(text));
    }
    const depths = table.rows.map((row) => row.depth).sort((a, b) => a - b);
    const depth = (depths[UNFOLDED_ROWS] ?? Infinity) - 1;
    this.foldWhere((row) => (table === tables.source ? row.kind === "fold" : row.depth >= depth));
  }

  header(column, meaning) {
    const click = ({ target }) => this.sort(column, target.parentNode);
    const button = element("button", { class: "plain", title: meaning, click }, column);
    return element("th", { "data-column": column }, button);
  }

  sort(column, header) {
    const byName = !header.previousSibling;
    const [first, second] = byName ? ["ascending", "descending"] : ["descending", "ascending"];
    const direction = header.getAttribute("aria-sort") === first ? second : first;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", direction);

    // Self and waiting time are not summed upwards, so a branch ranks by the largest value in it.
    const ranks = new Map();
    for (const row of [...this.table.rows].reverse()) {
      const below = row.children.map((child) => ranks.get(child));
      ranks.set(row, largest([valueOf(row, column), ...below]));
    }
    const text = (row) => (byName ? row.label : (row.cells[column]?.[0] ?? ""));
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    const sign = direction === "ascending" ? 1 : -1;
    this.order = (a, b) => sign * (ranks.get(a) - ranks.get(b) || compare(text(a), text(b)));
    this.draw();
  }

  // Shows the rows that hold the text, their commands and the way to them.
  filter(text) {
    const matches = this.table.rows.filter(({ label, account, at, code, functions = [] }) =>
      holds(text, at, label, account, code, ...functions),
    );
    this.kept = text ? new Set() : null;
    this.folds = text ? new Set() : this.ownFolds;
    for (let row of text ? matches : []) {
      for (const child of row.children) if (child.kind !== "branch") this.kept.add(child);
      for (; row && !this.kept.has(row); row = row.parent) this.kept.add(row);
    }
    this.matches = matches.length;
    this.draw();
  }

  keeps(row) {
    return !this.kept || this.kept.has(row);
  }

  foldWhere(isFolded) {
    this.folds.clear();
    for (const row of this.table.rows.filter(isFolded)) this.folds.add(row);
    this.draw();
  }

  fold(row, folded) {
    if (folded) this.folds.add(row);
    else this.folds.delete(row);
    this.draw();
    row.line.focus();
  }

  reveal(row) {
    if (!this.keeps(row)) {
      byId("filter").value = "";
      announce("filter", "");
    }
    announce("show-row", row);
    for (let above = row.parent; above; above = above.parent) this.folds.delete(above);
    this.limit = Math.max(this.limit, this.unfolded(this.table.top).indexOf(row) + 1);
    this.draw();
    row.line.scrollIntoView({ block: "center" });
    row.line.focus({ preventScroll: true });
  }

  unfolded(rows) {
    const kept = rows.filter((row) => this.keeps(row));
    return (this.order ? kept.sort(this.order) : kept).flatMap((row) =>
      this.folds.has(row) ? [row] : [row, ...this.unfolded(row.children)],
    );
  }

  draw() {
    firstFew(this.unfolded(this.table.top), this.limit, this.more, (rows) => {
      this.shown = rows;
      this.limit = Math.max(this.limit, rows.length);
      for (const row of rows) {
        row.line ??= this.line(row);
        if (row.children.length) row.line.setAttribute("aria-expanded", !this.folds.has(row));
      }
      fill(
        this.body,
        rows.map((row) => row.line),
      );
      this.mark();
    });
  }

  // The tree is one stop for the Tab key: the chosen row, or else the first.
  mark() {
    const stop = this.shown.includes(choice?.row) ? choice.row : this.shown[0];
    for (const row of this.shown) {
      row.line.setAttribute("aria-selected", isChosen(row));
      row.line.tabIndex = row === stop ? 0 : -1;
    }
  }

  line(row) {
    const colour = row.kind === "command" ? coloursOf(row.label)[0] : "var(--wait)";
    const mark = row.kind === "command" ? swatch(colour) : element("span", { class: "twisty" });
    const attributes = {
      class: row.kind,
      style: `--depth:${row.depth};--fill:${colour}`,
      "aria-level": row.depth + 1,
      keydown: (event) => this.key(event, row),
      click: ({ target }) => {
        if (target === mark && row.children.length) this.fold(row, !this.folds.has(row));
        else this.toggle(row);
      },
    };
    const name = element("td", {}, mark, element("span", {}, row.label));
    if (row.code) name.append(element("code", {}, row.code));
    for (const note of row.notes ?? []) name.append(element("p", {}, note));
    const cells = this.table.columns.map(([column]) => this.cell(row, column));
    return element("tr", attributes, name, ...cells);
  }

  cell(row, column) {
    const [text, value, part] = row.cells[column] ?? [""];
    const title = part ? `${part} of all ${column} time` : undefined;
    const hasBar = value && TIMES_WITH_BARS.includes(column);
    const style = hasBar ? `--share:${(100 * value) / this.fullBar}%` : undefined;
    return element("td", { "data-column": column, title, style }, text);
  }

  toggle(row) {
    if (row.kind === "fold") this.fold(row, !this.folds.has(row));
    else choose(isChosen(row) && !choice.span ? null : rowChoice(row));
  }

  key(event, row) {
    const at = this.shown.indexOf(row);
    const open = row.children.length && !this.folds.has(row);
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
