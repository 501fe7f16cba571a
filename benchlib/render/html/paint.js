// Draws one frame of a timeline on its canvas.

const AXIS_HEIGHT = 24;
const DIMMED = 0.16;
const FEW = 200; // Up to this many spans in a lane are each drawn, at least a pixel wide.
const SHORTEST_POOL = 4; // A lone span must still show, however short it is.
const WAITING = ["unexplained", "asleep", "processes", "ranks"];
const BOUNDS = ["kernels", "transfers", "compiling", "launches", "host", ...WAITING];
const HOLLOW = ["wait", "compiling", "asleep"]; // Spans in which the program does no work.
const THEME_COLOURS = "card veil text faint rule band block chosen cut warning".split(" ");

const patterns = {};

// The same as those of a swatch.
function stripes(angle) {
  if (!patterns[angle]) {
    const tile = new OffscreenCanvas(5, 5).getContext("2d");
    tile.fillStyle = STRIPE;
    tile.fillRect(0, 0, 5, 2);
    patterns[angle] = tile.createPattern(tile.canvas, "repeat");
    patterns[angle].setTransform(new DOMMatrix().rotate(angle));
  }
  return patterns[angle];
}

class Painter {
  constructor(timeline) {
    const { canvas, width, height } = timeline;
    this.timeline = timeline;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.textBaseline = "middle";

    this.font = this.pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    this.theme = {};
    for (const name of [...THEME_COLOURS, ...HOLLOW, ...BOUNDS]) {
      canvas.style.color = `var(--${name})`; // Only so is light-dark() resolved.
      this.theme[name] = getComputedStyle(canvas).color;
    }
  }

  paint() {
    const { pen, theme, timeline } = this;
    const { gutter, width, height, scrolled } = timeline;
    const inView = (part) => part.top + part.height > scrolled && part.top < scrolled + height;
    const rows = timeline.rows.filter(inView);
    const ticks = this.ticks();

    pen.save();
    pen.translate(0, -scrolled);
    for (const row of rows) {
      this.box(theme.band, gutter, row.top - 2, width - gutter, row.height + 3);
      for (const [x] of ticks) this.box(theme.rule, x, row.top - 2, 1, row.height + 3);
      this.write(row.name, theme.text, 0, row.top + 10, gutter - 8);
    }
    pen.font = `600 ${this.font}`;
    for (const group of timeline.groups.filter(inView)) {
      this.write(group.name, theme.faint, 0, group.top + 13, width);
    }
    pen.font = this.font;
    pen.beginPath();
    pen.rect(gutter, scrolled, width, height);
    pen.clip();
    for (const row of rows) this.cut(row);
    for (const lane of timeline.lanes.filter(inView)) this.lane(lane);
    this.outline();
    pen.restore();

    this.box(theme.card, 0, 0, width, AXIS_HEIGHT);
    this.box(theme.rule, gutter, AXIS_HEIGHT - 1, width, 1);
    for (const [x, label] of ticks) {
      this.box(theme.faint, x, AXIS_HEIGHT - 6, 1, 6);
      const half = this.measure(label) / 2;
      this.write(label, theme.faint, clamp(x - half, gutter, width - 2 * half), 9, Infinity);
    }
  }

  // Round times, as [x, label], with as many decimals as tell them apart.
  ticks() {
    const { from, to, width, gutter } = this.timeline;
    const units = [
      [1e9, "s"],
      [1e6, "ms"],
      [1e3, "µs"],
      [1, "ns"],
    ];
    const [size, unit] = units.find(([ns]) => ns <= Math.max(to, 1));
    const room = 84 + 8 * Math.log10(Math.max(to / (to - from), 1));
    const least = Math.max(((to - from) * room) / (width - gutter), 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= least);
    const decimals = Math.max(Math.ceil(Math.log10(size / step) - 1e-9), 0);
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => {
      const time = (first + index) * step;
      return [Math.floor(this.timeline.x(time)), `${(time / size).toFixed(decimals)} ${unit}`];
    });
  }

  // Marks the part of a row whose spans were not kept, which would pass for idle time.
  cut({ cut, top, height }) {
    if (!cut || cut <= this.timeline.from) return;
    const [left, width] = this.extent({ start: this.timeline.from, end: cut });
    this.box(this.theme.cut, left, top - 2, width, height + 3);
    this.box(this.theme.warning, left + width - 1, top - 2, 1, height + 3);
    const label = ["cut from the timeline", "cut"].find((text) => this.measure(text) < width - 12);
    if (label) this.write(label, this.theme.warning, left + 6, top + height - 11, Infinity);
  }

  lane(lane) {
    const { from, to } = this.timeline;
    const inView = lane.spans.slice(
      firstReaching(lane.spans, from),
      firstReaching(lane.spans, to) + 1,
    );
    const lights = this.timeline.lights(lane);
    if (!lights) return this.spans(lane, inView, 1);
    const others = inView.filter((span) => !lights(span));
    this.spans(lane, others, DIMMED);
    this.spans(lane, inView.filter(lights), 1);
  }

  // The colour of a span, and that of text on it.
  colours({ type, name, bound }) {
    if (type === "command") return coloursOf(name);
    if (type === "sample") return [this.theme.text];
    if (type === "process") return [this.theme.chosen, this.theme.text];
    const isPale = type !== "path" || bound === "host";
    return [this.theme[bound ?? type], isPale ? this.theme.text : this.theme.card];
  }

  // Spans narrower than a pixel are pooled, as in the Gantt chart: the height shows how much of
  // the pixel they fill.
  spans({ top, height }, spans, opacity) {
    this.pen.globalAlpha = opacity;
    const shares = new Map();
    let pixel = null;
    const flush = () => {
      let [busy, y] = [0, top + height - 1];
      for (const part of shares.values()) busy += part;
      const scale = clamp((height - 1) * busy, SHORTEST_POOL, height - 1) / busy;
      for (const colour of [...shares.keys()].sort()) {
        const part = scale * shares.get(colour);
        y -= part;
        this.box(colour, pixel, y, 1, part);
      }
      shares.clear();
    };
    const pool = (at, colour, part) => {
      if (at !== pixel) flush();
      pixel = at;
      shares.set(colour, (shares.get(colour) ?? 1e-9) + part);
    };

    for (const span of spans) {
      const [left, right] = [this.timeline.x(span.start), this.timeline.x(span.end)];
      if (right - left >= 1 || spans.length <= FEW) {
        this.bar(span, top, height - 1);
        continue;
      }
      const [colour] = this.colours(span.what);
      const edge = Math.floor(left) + 1;
      pool(edge - 1, colour, Math.min(right, edge) - left);
      if (right > edge) pool(edge, colour, right - edge);
    }
    flush();
    this.pen.globalAlpha = 1;
  }

  bar(span, top, height) {
    const [left, whole] = this.extent(span);
    const width = whole >= 4 ? whole - 0.75 : whole; // A hairline parts neighbours of one colour.
    const [colour, ink] = this.colours(span.what);
    this.box(colour, left, top, width, height);
    if (width >= 4 && HOLLOW.includes(span.what.type)) {
      this.box(this.theme.veil, left + 1, top + 1, width - 2, height - 2);
    }
    const label = width >= 24 && height >= 14 && this.label(span.what, width - 10);
    if (label) this.write(label, ink, left + 5, top + height / 2 + 0.5, Infinity);
  }

  label({ type, name, bound }, room) {
    const words = {
      wait: "waiting",
      compiling: name ? "compiling" : "building",
      asleep: name ? `waiting for ${name}` : "asleep",
      path: boundLabel({ bound, name }),
    }[type];
    const labels = words ? [words] : [name, name.split("/").at(-1)];
    if (type === "asleep" && name) labels.push(name);
    // Less of a name than this says nothing.
    if (!words && room >= 80) labels.push(this.fit(name, room));
    return labels.find((text) => this.measure(text) <= room);
  }

  outline() {
    const lane = this.timeline.laneOf(choice?.span);
    if (!lane) return;
    const [left, width] = this.extent(choice.span);
    this.pen.strokeStyle = this.theme.text;
    this.pen.lineWidth = 1.5;
    this.pen.strokeRect(left, lane.top, width, lane.height - 1);
  }

  // The left edge and width of a span, cut just outside the view: a canvas fails on huge ones.
  extent({ start, end }) {
    const { gutter, width } = this.timeline;
    const [left, right] = [start, end].map((t) => clamp(this.timeline.x(t), gutter - 3, width + 3));
    return [left, Math.max(right - left, 1)];
  }

  box(colour, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
    if (stripeAngles.get(colour)) this.box(stripes(stripeAngles.get(colour)), x, y, width, height);
  }

  measure(text) {
    return this.pen.measureText(text).width;
  }

  write(text, colour, x, y, room) {
    this.pen.fillStyle = colour;
    this.pen.fillText(this.fit(text, room), x, y);
  }

  // A text that is too long loses its middle, since names often differ only at the end.
  fit(text, room) {
    const width = this.measure(text);
    if (width <= room) return text;
    const characters = [...text];
    for (let keep = Math.floor((characters.length * room) / width / 2); keep > 0; keep--) {
      const short = `${characters.slice(0, keep).join("")}…${characters.slice(-keep).join("")}`;
      if (this.measure(short) <= room) return short;
    }
    return "";
  }
}
