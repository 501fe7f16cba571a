// Threads and queues on one clock: where their lanes lie, and how the reader moves among them.

const LANE_HEIGHT = 22;
const GROUP_HEIGHT = 26;
const TALLEST_TIMELINE = 560; // Past this it scrolls, and only the lanes in view are painted.
const NARROWEST_VIEW_NS = 20;
const REACH = 4; // How many pixels from a span the pointer may be.

class Timeline {
  groups = [];
  rows = [];
  lanes = [];
  scrolled = 0;

  constructor(panel, parent) {
    const fullHeight = this.layOut(panel);
    this.height = Math.min(fullHeight, TALLEST_TIMELINE);
    const first = this.lanes.reduce((t, { spans }) => Math.min(t, spans[0].start), Infinity);
    const last = this.lanes.reduce((t, { spans }) => Math.max(t, spans.at(-1).end), -Infinity);
    this.first = first < last / 20 ? Math.min(first, 0) : first; // From zero, if that is near.
    this.last = Math.max(last, this.first + NARROWEST_VIEW_NS);
    [this.from, this.to] = [this.first, this.last];

    this.canvas = element("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": "Timeline. The arrow keys choose, Enter and W A S D zoom and pan, 0 shows all.",
      style: `height:${this.height}px`,
      keydown: (event) => this.key(event),
      wheel: (event) => this.wheel(event),
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.move(event),
      pointerup: (event) => this.release(event),
      pointercancel: () => (this.drag = null),
      pointerleave: hideTooltip,
      dblclick: () => this.zoomToChoice(),
    });
    this.window = element(
      "div",
      { class: "window", style: `height:${this.height}px`, scroll: () => this.repaint() },
      element("div", { style: `height:${fullHeight}px` }, this.canvas),
    );
    const button = (text, label, click) =>
      element("button", { title: label, "aria-label": label, click }, text);
    const buttons = element(
      "span",
      { class: "buttons" },
      button("+", "Zoom in", () => this.zoom(0.5)),
      button("−", "Zoom out", () => this.zoom(2)),
      button("↔", "Show all", () => this.view(this.first, this.last)),
    );
    parent.append(element("div", { class: "panel" }, buttons, this.window));

    new ResizeObserver(() => this.paint()).observe(this.canvas);
    for (const change of ["choice", "theme"]) addEventListener(change, () => this.repaint());
  }

  layOut(panel) {
    let top = AXIS_HEIGHT;
    for (const [index, { name, group, lanes }] of panel.rows.entries()) {
      if (group !== panel.rows[index - 1]?.group) {
        const clock = panel.onHostClock ? "" : ", on its own clock";
        this.groups.push({ name: group + clock, top, height: GROUP_HEIGHT });
        top += GROUP_HEIGHT;
      }
      const height = clamp(Math.floor((8 * LANE_HEIGHT) / lanes.length), 6, LANE_HEIGHT);
      this.rows.push({ name, top, height: height * lanes.length });
      for (const numbers of lanes) {
        this.lanes.push({ top, height, spans: unpackLane(numbers) });
        top += height;
      }
      top += 6;
    }
    return top;
  }

  paint() {
    this.width = this.canvas.clientWidth;
    this.gutter = clamp(this.width / 9, 90, 150);
    this.scrolled = this.window.scrollTop;
    new Painter(this).paint();
  }

  repaint() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.paint());
  }

  get nsPerPixel() {
    return (this.to - this.from) / (this.width - this.gutter);
  }

  x(time) {
    return this.gutter + (time - this.from) / this.nsPerPixel;
  }

  time(x) {
    return this.from + (x - this.gutter) * this.nsPerPixel;
  }

  laneOf(span) {
    return span && this.lanes.find(({ spans }) => spans.includes(span));
  }

  spanAt({ offsetX, offsetY }) {
    const y = offsetY + this.scrolled;
    const lane = this.lanes.find(({ top, height }) => top <= y && y < top + height);
    if (!lane || offsetX < this.gutter || offsetY < AXIS_HEIGHT) return null;
    const time = this.time(offsetX);
    const span = nearest(lane.spans, time);
    return distance(span, time) <= REACH * this.nsPerPixel ? span : null;
  }

  view(from, to) {
    const length = clamp(to - from, NARROWEST_VIEW_NS, this.last - this.first);
    this.from = clamp((from + to - length) / 2, this.first, this.last - length);
    this.to = this.from + length;
    this.repaint();
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    const length = this.to - this.from;
    const scale = Math.max(factor, NARROWEST_VIEW_NS / length);
    this.view(about + (this.from - about) * scale, about + (this.to - about) * scale);
  }

  pan(pixels) {
    this.view(this.from + pixels * this.nsPerPixel, this.to + pixels * this.nsPerPixel);
  }

  zoomToChoice() {
    if (!this.laneOf(choice?.span)) return;
    const { start, end } = choice.span;
    this.view(start - (end - start) / 2, end + (end - start) / 2);
  }

  // A plain wheel is left to scroll the page. A pinch on a touchpad comes with Ctrl.
  wheel(event) {
    const pixels = event.deltaMode ? 30 : 1;
    const sideways = event.deltaX || (event.shiftKey ? event.deltaY : 0);
    if (event.ctrlKey || event.metaKey) {
      const factor = Math.exp(clamp(event.deltaY * pixels, -50, 50) / 100);
      this.zoom(factor, this.time(Math.max(event.offsetX, this.gutter)));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.pan(sideways * pixels);
    } else {
      return;
    }
    event.preventDefault();
  }

  press(event) {
    if (event.button) return;
    this.drag = { x: event.clientX, moved: false };
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const { drag } = this;
    if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > REACH)) {
      this.pan(drag.x - event.clientX);
      drag.x = event.clientX;
    }
    const span = drag?.moved ? null : this.spanAt(event);
    this.canvas.style.cursor = span ? "pointer" : drag ? "grabbing" : "grab";
    if (span) showTooltip(event, describeSpan(span));
    else hideTooltip();
  }

  release(event) {
    if (this.drag && !this.drag.moved) {
      const span = this.spanAt(event);
      choose(span && spanChoice(span));
    }
    this.drag = null;
  }

  key(event) {
    const action = {
      arrowleft: () => this.step(-1, 0),
      arrowright: () => this.step(1, 0),
      arrowup: () => this.step(0, -1),
      arrowdown: () => this.step(0, 1),
      enter: () => this.zoomToChoice(),
      w: () => this.zoom(0.5),
      s: () => this.zoom(2),
      "+": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      a: () => this.pan(-this.width / 5),
      d: () => this.pan(this.width / 5),
      0: () => this.view(this.first, this.last),
    }[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // Choose the neighbour of the chosen span, along its lane or in the next, and bring it in view.
  step(along, across) {
    let lane = this.laneOf(choice?.span);
    let span = choice?.span;
    if (!lane) {
      [lane] = this.lanes;
      span = nearest(lane.spans, this.from);
    } else if (along) {
      span = lane.spans[lane.spans.indexOf(span) + along] ?? span;
    } else {
      lane = this.lanes[this.lanes.indexOf(lane) + across] ?? lane;
      span = nearest(lane.spans, clamp((span.start + span.end) / 2, this.from, this.to));
    }
    choose(spanChoice(span));
    if (span.end <= this.from || span.start >= this.to)
      this.pan(this.x(span.start) - this.width / 2);
    const [lowest, highest] = [lane.top + lane.height - this.height, lane.top - AXIS_HEIGHT];
    this.window.scrollTop = clamp(this.scrolled, lowest, highest);
  }
}

function showLegend() {
  const drawn = [...kinds.values()];
  const names = new Set(drawn.filter(({ type }) => type === "command").map(({ name }) => name));
  const entry = (mark, text) => element("span", {}, mark, text);
  const entries = [...colours.keys()].filter((name) => names.has(name)).map(nameButton);
  if (names.size > entries.length) entries.push(entry(swatch(null), "other commands"));
  for (const [type, look] of [
    ["block", "block"],
    ["wait", "hatched"],
  ]) {
    if (drawn.some((what) => what.type === type)) {
      entries.push(entry(element("span", { class: `swatch ${look}` }), type));
    }
  }
  fill(byId("legend"), entries);
}
