// The program's source with each line's figures. Lines far from the costliest ones start folded.

const COSTLIEST_LINES = 30;
const CONTEXT_LINES = 2;
const SHORTEST_FOLD = 4;
const MOST_MATCHING_LINES = 400;
const LINE_TIMES = ["host", "asleep", "waiting", "MPI", "building", "device"];

const listedLines = new Map();
for (const file of data.listing?.files ?? []) {
  file.lines = file.lines.map(([number, text, cells], index) => {
    return { file, index, number, text, cells: cells ?? {}, at: `${file.name}:${number}` };
  });
  for (const line of file.lines) listedLines.set(line.at, line);
}

// A thread that only sleeps must not pass for the costliest line.
const timeIn = (line, time) => valueOf(line, time) / (time === "asleep" ? 10 : 1);
const lineCost = (line) => largest(LINE_TIMES.map((time) => timeIn(line, time)));

class Listing {
  unfolded = new Set();
  matches = null;
  drawn = [];

  constructor({ columns, files }) {
    Object.assign(this, { columns, files });
    const costly = [...listedLines.values()].filter(lineCost);
    costly.sort((a, b) => lineCost(b) - lineCost(a));
    this.hottest = lineCost(costly[0]);
    for (const line of costly.slice(0, COSTLIEST_LINES)) this.unfoldAround(line);
    listen("choice", () => this.mark());
    listen("filter", (text) => this.filter(text));
    listen("show-line", (at) => this.reveal(listedLines.get(at)));
    this.draw();
    const scroller = byId("listing").parentNode;
    scroller.scrollTop = costly[0].row.offsetTop - (2 * scroller.clientHeight) / 3;
  }

  unfoldAround({ file, index }) {
    const near = file.lines.slice(Math.max(index - CONTEXT_LINES, 0), index + CONTEXT_LINES + 1);
    for (const line of near) this.unfolded.add(line);
  }

  filter(text) {
    const matching = [...listedLines.values()].filter((line) =>
      holds(text, line.at, line.text, ...(lineRows.get(line.at)?.functions ?? [])),
    );
    this.matches = text ? new Set(matching.slice(0, MOST_MATCHING_LINES)) : null;
    this.draw();
  }

  reveal(line) {
    if (this.matches && !this.matches.has(line)) announce("clear-filter");
    this.unfoldAround(line);
    this.draw();
    line.row.scrollIntoView({ block: "center" });
    line.row.focus({ preventScroll: true });
  }

  draw() {
    this.drawn = [];
    const headers = ["line", ...this.columns, ""].map((column) => element("th", {}, column));
    const head = element("thead", {}, element("tr", {}, ...headers));
    fill(byId("listing"), [head, ...this.files.map((file) => this.file(file))]);
    this.mark();
  }

  file({ name, remark, lines }) {
    const rows = [this.across("file", element("b", {}, name), element("p", {}, remark ?? ""))];
    for (const [isShown, run] of this.runs(lines)) {
      if (isShown || (!this.matches && run.length < SHORTEST_FOLD)) {
        for (const line of run) {
          this.drawn.push(line);
          rows.push((line.row ??= this.line(line)));
        }
      } else {
        rows.push(this.fold(run));
      }
    }
    const body = element("tbody");
    fill(body, rows);
    return body;
  }

  // Neighbouring lines that are all shown or all folded.
  runs(lines) {
    const runs = [];
    for (const line of lines) {
      const isShown = (this.matches ?? this.unfolded).has(line);
      if (runs.at(-1)?.[0] === isShown) runs.at(-1)[1].push(line);
      else runs.push([isShown, [line]]);
    }
    return runs;
  }

  fold(lines) {
    const click = () => {
      for (const line of lines) (this.matches ?? this.unfolded).add(line);
      this.draw();
      lines[0].row.focus();
    };
    const text = `⋯ ${count(lines.length, "line")}`;
    return this.across("folded", element("button", { class: "plain", click }, text));
  }

  across(look, ...children) {
    const cell = element("td", { colspan: this.columns.length + 2 }, ...children);
    return element("tr", { class: look }, cell);
  }

  line(line) {
    const { file, index, number, text, cells, at } = line;
    const toggle = () => choose(choice?.at === at ? null : lineChoice(at, cells));
    const figures = this.columns.map((column) => {
      const heat = LINE_TIMES.includes(column) ? timeIn(line, column) / this.hottest : 0;
      const attributes = { "data-column": column, style: `--heat:${heat.toFixed(3)}` };
      return element("td", attributes, cells[column]?.[0] ?? "");
    });
    const afterGap = index && file.lines[index - 1].number < number - 1;
    const attributes = {
      class: afterGap ? "line after-gap" : "line",
      tabindex: lineCost(line) ? 0 : -1,
      click: toggle,
      keydown: ({ key }) => key === "Enter" && toggle(),
    };
    const code = element("td", {}, element("code", {}, ...coloured(text ?? "")));
    for (const { label, cells } of lineRows.get(at)?.children ?? []) {
      code.append(element("p", {}, `${cells.host[0]} in ${label}`));
    }
    return element("tr", attributes, element("td", {}, number), ...figures, code);
  }

  mark() {
    for (const { row, at } of this.drawn) row.setAttribute("aria-selected", at === choice?.at);
  }
}
