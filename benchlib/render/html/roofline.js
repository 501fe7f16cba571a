// Declared work against the device's peaks, on two logarithmic axes.

const ROOFLINE_MARGINS = { left: 56, right: 14, top: 24, bottom: 42 };

function shape(tag, attributes, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// From one power of ten to another, with room round the values, over these pixels.
function logAxis(values, from, to) {
  const least = Math.floor(Math.log10(smallest(values)) - 0.3);
  const most = Math.ceil(Math.log10(largest(values)) + 0.1);
  return {
    ticks: Array.from({ length: most - least + 1 }, (_, step) => Number(`1e${least + step}`)),
    place: (value) => from + ((to - from) * (Math.log10(value) - least)) / (most - least),
  };
}

const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

// A point of a run's page stands for a row of its table of work.
function leadingToItsRow({ label, row: index, intensity }) {
  const row = tables.work.rows[index];
  const description = [label, `${rounded(intensity)} FLOP for each byte`, figuresOf(row.cells)];
  return { click: () => choose(rowChoice(row)), ...explained(description) };
}

// The points are numbered, since names would cover each other in a crowd.
function drawRoofline({ points, bandwidth, peaks, words }, attributesOf = leadingToItsRow) {
  const { left, right, top, bottom } = ROOFLINE_MARGINS;
  const chart = byId("roofs");
  const height = chart.clientHeight;
  const [end, floor] = [chart.clientWidth - right, height - bottom];
  if (end <= left) return;
  const ridges = peaks.map((rate) => rate / bandwidth);
  const x = logAxis([...points.map((point) => point.intensity), ...ridges], left, end);
  const lowestRoof = bandwidth * x.ticks[0];
  const y = logAxis([...points.map((point) => point.rate), ...peaks, lowestRoof], floor, top);

  const text = (across, down, anchor, words) =>
    shape("text", { x: across, y: down, "text-anchor": anchor }, words);
  const path = (look, d) => shape("path", { class: look, d });
  const grid = [
    ...x.ticks.flatMap((tick) => [
      path("grid", `M${x.place(tick)} ${top}V${floor}`),
      text(x.place(tick), floor + 16, "middle", rounded(tick)),
    ]),
    ...y.ticks.flatMap((tick) => [
      path("grid", `M${left} ${y.place(tick)}H${end}`),
      text(left - 6, y.place(tick) + 4, "end", rounded(tick / 1e9)),
    ]),
    text(0, 12, "start", "GFLOP/s"),
    text((left + end) / 2, height - 4, "middle", "FLOP for each byte"),
  ];

  const foot = y.place(lowestRoof);
  const roofs = peaks.map((rate, isSecond) => {
    const [ridge, level] = [x.place(rate / bandwidth), y.place(rate)];
    return path(isSecond ? "roof second" : "roof", `M${left} ${foot}L${ridge} ${level}H${end}`);
  });

  const dots = points.map((point, number) => {
    const [cx, cy] = [x.place(point.intensity), y.place(point.rate)];
    const dot = [shape("circle", { cx, cy, r: 9 }), text(cx, cy + 4, "middle", number + 1)];
    return shape("g", attributesOf(point), ...dot);
  });
  fill(chart, [...grid, ...roofs, ...dots]);
  const names = points.map(({ label }, number) => element("span", {}, `${number + 1}: ${label}`));
  fill(byId("points"), [...names, words]);
}
