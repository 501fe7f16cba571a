// The flame chart: each frame is as wide as its share of the wall or the device time.

const FRAME_HEIGHT = 24;
const THINNEST_FRAME = 0.001; // Of the chart's width. Widening its parent brings it out.

class Flame {
  constructor(top, times) {
    this.top = top;
    this.switches = new Map(
      times.map((time) => [
        time,
        element("button", { click: () => this.show(time) }, `${time} time`),
      ]),
    );
    fill(byId("times"), this.switches.values());
    addEventListener("choice", () => this.mark());
    this.show(times[0]);
  }

  show(time) {
    for (const [its, button] of this.switches) button.setAttribute("aria-pressed", its === time);
    const framesOf = (rows) =>
      rows
        .filter((row) => valueOf(row, time))
        .map((row) => ({
          row,
          label: row.label,
          ns: valueOf(row, time),
          children: [...framesOf(row.children), ...(time === "wall" ? blocked(row) : [])],
        }))
        .sort((a, b) => b.ns - a.ns);
    const blocked = (row) =>
      ["waiting", "building"]
        .map((label) => ({ label, ns: valueOf(row, label), children: [], hatched: true }))
        .filter((frame) => frame.ns);

    const children = framesOf(this.top);
    const ns = children.reduce((sum, frame) => sum + frame.ns, 0);
    this.root = { label: `all ${time} time`, ns, children };
    this.draw([this.root]);
  }

  // `widened` is the way from the root to the frame that fills the chart's width.
  draw(widened) {
    this.drawn = [];
    let deepest = 0;
    const place = (path, left, width) => {
      const frame = path.at(-1);
      frame.button = this.button(path, left, width);
      this.drawn.push(frame);
      deepest = Math.max(deepest, path.length);
      if (path.length < widened.length) return place(widened.slice(0, path.length + 1), 0, 1);
      for (const child of frame.children) {
        const part = (width * child.ns) / frame.ns;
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
    this.mark();
  }

  button(path, left, width) {
    const frame = path.at(-1);
    const figure = `${duration(frame.ns)}, ${share(frame.ns, this.root.ns)}`;
    const [colour, ink] = frame.row?.isAccount === false ? coloursOf(frame.label) : [];
    const top = (path.length - 1) * FRAME_HEIGHT;
    const attributes = {
      class: frame.hatched ? "hatched" : "block",
      style:
        `left:${100 * left}%;width:${100 * width}%;top:${top}px;` +
        (colour ? `background:${colour};color:${ink}` : ""),
      ...explained([frame.row ? describeRow(frame.row)[0] : frame.label, figure]),
      click: () => {
        this.draw(path);
        frame.button.focus();
        const row = path.findLast((one) => one.row)?.row;
        choose(row ? rowChoice(row) : null);
      },
    };
    const text = `${frame.label} · ${duration(frame.ns)}`;
    const legible = width * byId("frames").clientWidth >= 44;
    return element("button", { ...attributes, "aria-label": text }, legible ? text : "");
  }

  mark() {
    for (const { row, button } of this.drawn) {
      button.setAttribute("aria-current", Boolean(row) && row === choice?.row);
    }
  }
}
