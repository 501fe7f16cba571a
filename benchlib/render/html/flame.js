// The flame chart: each frame is as wide as its share of the wall or the device time.

const FRAME_HEIGHT = 24;
const THINNEST_FRAME = 0.001; // Of the chart's width. Widening its parent brings it out.
const NARROWEST_LABEL = 44;
const WALL_COLUMNS = ["host", "asleep", "waiting", "MPI", "building"];

const frameOf = (label, ns, look) => ({ label, ns, look, children: [] });

// A function's figures include those of what it called.
function wallOfFunction(row) {
  const own = (column) => valueOf(row, column) - sum(row.children.map((c) => valueOf(c, column)));
  const ns = sum(WALL_COLUMNS.map((column) => valueOf(row, column)));
  const parts = [
    frameOf("asleep", own("asleep"), "asleep"),
    frameOf("MPI", own("MPI"), "wait"),
    frameOf("waiting", own("waiting"), "wait"),
    frameOf("building", own("building"), "compiling"),
  ];
  return [ns, parts];
}

// A remark such as "(building)" is a part of its account's self time.
function wallOfAccount(row) {
  if (row.kind === "remark") return [valueOf(row, "self"), []];
  return [valueOf(row, "wall"), [frameOf("waiting", valueOf(row, "waiting"), "wait")]];
}

function framesOf(rows, time, parts = []) {
  const frames = rows.map((row) => {
    const wallOf = row.table === tables.functions ? wallOfFunction : wallOfAccount;
    const [ns, own] = time === "wall" ? wallOf(row) : [valueOf(row, "device"), []];
    const look = row.kind === "remark" && row.label === "(building)" ? "compiling" : "block";
    return { ...frameOf(row.label, ns, look), row, children: framesOf(row.children, time, own) };
  });
  return [...frames, ...parts].filter((frame) => frame.ns > 0).sort((a, b) => b.ns - a.ns);
}

// The times that a table can be drawn by. Without samples, a function's wall time is unknown.
function flameTimes(table) {
  if (table === tables.lines) return [];
  const has = (column) => table.top.some((row) => valueOf(row, column));
  const hasWall = ["wall", "host", "asleep"].some(has);
  return [...(hasWall ? ["wall"] : []), ...(has("device") ? ["device"] : [])];
}

class Flame {
  constructor(stacks) {
    const names = stacks.map((table) => table.name);
    byId("stacks").hidden = names.length < 2;
    listen("choice", () => this.mark());
    switches(byId("stacks"), names, (name) => this.stack(tables[name]))(names[0]);
    new ResizeObserver(() => this.label()).observe(byId("frames"));
  }

  stack(table) {
    const times = flameTimes(table);
    const press = switches(byId("times"), times, (time) => this.show(table, time));
    press(times.includes(this.time) ? this.time : times[0]);
  }

  show(table, time) {
    this.time = time;
    const children = framesOf(table.top, time);
    const ns = sum(children.map((frame) => frame.ns));
    const sharers = data.processes > 1 ? "processes" : time === "wall" ? "threads" : "queues";
    const isSum = data.elapsedNs && ns > 1.01 * data.elapsedNs;
    const label = isSum ? `${time} time, summed over ${sharers}` : `all ${time} time`;
    this.root = { ...frameOf(label, ns, "block"), children };
    this.draw([this.root]);
  }

  // `widened` is the way from the root to the frame that fills the chart's width.
  draw(widened) {
    this.drawn = [];
    let deepest = 0;
    const place = (path, left, width) => {
      const frame = path.at(-1);
      Object.assign(frame, { width, button: this.button(path, left, width) });
      this.drawn.push(frame);
      deepest = Math.max(deepest, path.length);
      if (path.length < widened.length) return place(widened.slice(0, path.length + 1), 0, 1);
      // The waits of a thread that is in no block can exceed the wall time that they lie under.
      const whole = Math.max(frame.ns, sum(frame.children.map((child) => child.ns)));
      for (const child of frame.children) {
        const part = (width * child.ns) / whole;
        if (part >= THINNEST_FRAME) place([...path, child], left, part);
        left += part;
      }
    };
    place([this.root], 0, 1);
    fill(
      byId("frames"),
      this.drawn.map((frame) => frame.button),
    );
    byId("frames").style.height = `${deepest * FRAME_HEIGHT}px`;
    this.label();
    this.mark();
  }

  button(path, left, width) {
    const frame = path.at(-1);
    const figure = `${duration(frame.ns)}, ${share(frame.ns, this.root.ns)}`;
    const [colour, ink] = frame.row?.kind === "command" ? coloursOf(frame.label) : [];
    const top = (path.length - 1) * FRAME_HEIGHT;
    const attributes = {
      class: frame.look,
      style:
        `left:${100 * left}%;width:${100 * width}%;top:${top}px;` +
        (colour ? `background:${colour};color:${ink}` : ""),
      ...explained([frame.row ? rowTitle(frame.row) : frame.label, figure]),
      click: () => {
        this.draw(path);
        frame.button.focus();
        const row = path.findLast((one) => one.row)?.row;
        choose(row ? rowChoice(row) : null);
      },
    };
    const label = `${frame.label} · ${duration(frame.ns)}`;
    return element("button", { ...attributes, "aria-label": label });
  }

  label() {
    const { clientWidth } = byId("frames");
    for (const { width, button } of this.drawn) {
      const legible = width * clientWidth >= NARROWEST_LABEL;
      button.textContent = legible ? button.getAttribute("aria-label") : "";
    }
  }

  mark() {
    for (const { row, button } of this.drawn) {
      button.setAttribute("aria-current", Boolean(row) && row === choice?.row);
    }
  }
}
