// The flame chart: each frame is as wide as its share of the wall or the device time.

const THINNEST_FRAME = 0.001; // Of the chart's width. Widening its parent brings it out.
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

function showFlame(stacks) {
  let time = "wall";
  const showStack = (name) => {
    const times = flameTimes(tables[name]);
    const showTime = (pressed) => drawFlame([rootFrame(tables[name], (time = pressed))]);
    switches(byId("times"), times, showTime)(times.includes(time) ? time : times[0]);
  };
  const names = stacks.map((table) => table.name);
  byId("stacks").hidden = names.length < 2;
  switches(byId("stacks"), names, showStack)(names[0]);
  listen("choice", markFrames);
}

function rootFrame(table, time) {
  const children = framesOf(table.top, time);
  const ns = sum(children.map((frame) => frame.ns));
  const sharers = data.processes > 1 ? "processes" : time === "wall" ? "threads" : "queues";
  const isSum = data.elapsedNs && ns > 1.01 * data.elapsedNs;
  const label = isSum ? `${time} time, summed over ${sharers}` : `all ${time} time`;
  return { ...frameOf(label, ns, "block"), children };
}

// `widened` is the way from the root to the frame that fills the chart's width.
function drawFlame(widened) {
  const place = (path, left, width) => {
    byId("frames").append(frameButton(path, left, width));
    if (path.length < widened.length) return place(widened.slice(0, path.length + 1), 0, 1);
    const { ns, children } = path.at(-1);
    // The waits of a thread that is in no block can exceed the wall time that they lie under.
    const whole = Math.max(ns, sum(children.map((child) => child.ns)));
    for (const child of children) {
      const part = (width * child.ns) / whole;
      if (part >= THINNEST_FRAME) place([...path, child], left, part);
      left += part;
    }
  };
  byId("frames").replaceChildren();
  place(widened.slice(0, 1), 0, 1);
  markFrames();
}

function frameButton(path, left, width) {
  const { label, ns, look, row } = path.at(-1);
  const [colour, ink] = row?.kind === "command" ? coloursOf(label) : [`var(--${look})`, "inherit"];
  const attributes = {
    class: HOLLOW.includes(look) ? "hollow" : undefined,
    style:
      `grid-row:${path.length};margin-left:${100 * left}%;width:${100 * width}%;` +
      `--fill:${colour};color:${ink}`,
    ...explained([row ? rowTitle(row) : label, `${duration(ns)}, ${share(ns, path[0].ns)}`]),
    click: () => {
      drawFlame(path);
      byId("frames").children[path.length - 1].focus();
      const nearest = path.findLast((one) => one.row)?.row;
      choose(nearest ? rowChoice(nearest) : null);
    },
  };
  const name = element("span", { class: "name" }, element("bdi", { dir: "ltr" }, label));
  const text = element("span", {}, name, ` · ${duration(ns)}`);
  return Object.assign(element("button", attributes, text), { row });
}

function markFrames() {
  for (const button of byId("frames").children) {
    button.setAttribute("aria-current", Boolean(button.row) && button.row === choice?.row);
  }
}
