// Threads and queues on one clock: where their lanes lie, and which part of them is in view.

const LANE_HEIGHT = 22;
const GROUP_HEIGHT = 26;
const TALLEST_TIMELINE = 560; // Past this it scrolls, and only the lanes in view are painted.
const NARROWEST_VIEW_NS = 20;
const WIDEST_CUT = 0.2; // Of the first view. A long run would leave no room for what was kept.

const timelines = [];
const allLanes = () => timelines.flatMap((timeline) => timeline.lanes);

// While the critical path is shown, the commands that are off it are dimmed.
const staysOnPath = ({ what }) => what.type !== "command" || what.critical;

class Timeline {
  scrolled = 0;
  pathShown = false;

  constructor(panel, parent) {
    this.panel = panel;
    this.unpacked = panel.rows.map((row) => ({ ...row, lanes: row.lanes.map(unpackLane) }));
    this.build(parent);
    this.layOut();

    const ends = this.lanes.map(({ spans }) => spans.at(-1).end);
    this.first = smallest([0, ...this.lanes.map(({ spans }) => spans[0].start)]);
    // Several processes each have a span of their own, and one's cut must not hide the others.
    const isWhole = panel.onHostClock && data.processes <= 1;
    this.last = largest([...ends, isWhole ? data.elapsedNs : 0, NARROWEST_VIEW_NS]);
    const cut = isWhole ? largest(panel.rows.map((row) => row.cut)) : 0;
    const widest = (this.last - cut) / (1 - WIDEST_CUT);
    this.view(Math.max(this.first, this.last - widest), this.last);

    new ResizeObserver(() => this.paint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.repaint());
    listen("choice", () => this.repaint());
    listen("show-spans", () => this.reveal());
    if (panel.paths.length) listen("show-path", (shown) => this.showPath(shown));
  }

  build(parent) {
    const gestures = new Gestures(this);
    this.canvas = element("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": "Timeline. The arrow keys choose, Enter and W A S D zoom and pan, 0 shows all.",
      ...gestures.listeners,
    });
    const scroll = () => this.repaint();
    this.window = element("div", { class: "window", scroll }, element("div", {}, this.canvas));
    const button = (text, label, click) =>
      element("button", { title: label, "aria-label": label, click }, text);
    const buttons = element(
      "span",
      { class: "buttons", ...gestures.ofButtons },
      button("+", "Zoom in", () => this.zoom(0.5)),
      button("−", "Zoom out", () => this.zoom(2)),
      button("↔", "Show all", () => this.showAll()),
    );
    parent.append(element("div", { class: "panel" }, buttons, this.window));
  }

  layOut() {
    [this.groups, this.rows, this.lanes] = [[], [], []];
    const all = this.pathShown ? [...this.pathRows, ...this.unpacked] : this.unpacked;
    let top = AXIS_HEIGHT + (this.pathShown ? 6 : 0);
    for (const [index, { name, group, lanes, cut }] of all.entries()) {
      if (group !== all[index - 1]?.group) {
        this.groups.push({ name: group, top, height: GROUP_HEIGHT });
        top += GROUP_HEIGHT;
      }
      const height = clamp(Math.floor((8 * LANE_HEIGHT) / lanes.length), 6, LANE_HEIGHT);
      this.rows.push({ name, top, height: height * lanes.length, cut });
      for (const spans of lanes) {
        this.lanes.push({ top, height, spans });
        top += height;
      }
      top += 6;
    }
    this.height = Math.min(top, TALLEST_TIMELINE);
    this.canvas.style.height = this.window.style.height = `${this.height}px`;
    this.canvas.parentNode.style.height = `${top}px`;
  }

  // The path has more spans than all other lanes, so it is unpacked only when it is asked for.
  showPath(shown) {
    this.pathRows ??= this.panel.paths.map(([process, packed]) => {
      const lanes = [unpackLane(packed)];
      if (process) return { group: "Critical paths", name: process, lanes };
      return { name: "critical path", lanes, cut: lanes[0][0].start };
    });
    this.pathShown = shown;
    if (byId("path").matches(":focus:not(:focus-visible)")) {
      this.canvas.focus({ preventScroll: true });
    }
    this.layOut();
    this.repaint();
  }

  // Which spans of a lane stay bright, if not all do.
  lights(lane) {
    if (lane.spans[0].what.type === "path") return choice?.onPath && choice.lights;
    return (!choice?.onPath && choice?.lights) || (this.pathShown && staysOnPath);
  }

  paint() {
    this.width = this.canvas.clientWidth;
    this.gutter = Math.min(clamp(this.width / 9, 90, 150), this.width / 3);
    this.scrolled = this.window.scrollTop;
    if (this.width > this.gutter) new Painter(this).paint();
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

  showAll() {
    this.view(this.first, this.last);
  }

  // On what is in view of the chosen span, or else on the middle of the view.
  zoom(factor) {
    const span = this.laneOf(choice?.span) ? choice.span : { start: this.from, end: this.to };
    const [start, end] = [Math.max(span.start, this.from), Math.min(span.end, this.to)];
    const middle = start <= end ? (start + end) / 2 : (this.from + this.to) / 2;
    const half = ((this.to - this.from) * factor) / 2;
    this.view(middle - half, middle + half);
  }

  zoomAbout(factor, x) {
    const about = this.time(Math.max(x, this.gutter));
    const scale = Math.max(factor, NARROWEST_VIEW_NS / (this.to - this.from));
    this.view(about + (this.from - about) * scale, about + (this.to - about) * scale);
  }

  pan(pixels) {
    this.view(this.from + pixels * this.nsPerPixel, this.to + pixels * this.nsPerPixel);
  }

  zoomToSpan() {
    if (!this.laneOf(choice?.span)) return;
    const { start, end } = choice.span;
    this.view(start - (end - start) / 2, end + (end - start) / 2);
  }

  // Brings the choice into view: its own span, or all that it lights.
  reveal() {
    if (choice.onPath) announce("show-path", true);
    const belongs = choice.span ? (span) => span === choice.span : choice.lights;
    const lanes = this.lanes.filter(({ spans }) => spans.some(belongs));
    if (!lanes.length) return;
    const start = smallest(lanes.map(({ spans }) => spans.find(belongs).start));
    const end = largest(lanes.map(({ spans }) => spans.findLast(belongs).end));
    const margin = (end - start) / (choice.span ? 2 : 20);
    this.view(start - margin, end + margin);
    this.scrollTo(lanes[0]);
    this.window.scrollIntoView({ block: "center" });
    this.canvas.focus({ preventScroll: true });
  }

  scrollTo({ top, height }) {
    const [lowest, highest] = [top + height - this.height, top - AXIS_HEIGHT];
    this.window.scrollTop = clamp(this.window.scrollTop, lowest, highest);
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
    if (span.end <= this.from || span.start >= this.to) {
      this.pan(this.x(span.start) - this.width / 2);
    }
    this.scrollTo(lane);
  }
}
