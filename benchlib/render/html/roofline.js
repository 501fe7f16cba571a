// Declared work against the device's peaks, on two logarithmic axes.

const ROOFLINE_MARGINS = { left: 44, right: 14, top: 24, bottom: 42 };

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

const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

function prefixed(value) {
  const thousands = clamp(Math.floor(Math.log10(value) / 3 + 1e-9), 0, 6);
  return compact(value / 1000 ** thousands) + ["", "k", "M", "G", "T", "P", "E"][thousands];
}

function drawRoofline({ points, memory: [bandwidth, memoryLabel], arithmetic }) {
  const { left, right, top, bottom } = ROOFLINE_MARGINS;
  const chart = byId("roofs");
  const height = chart.clientHeight;
  const [end, floor] = [chart.clientWidth - right, height - bottom];
  if (end <= left) return;
  const peaks = arithmetic.map(([rate]) => rate);
  const ridges = peaks.map((rate) => rate / bandwidth);
  const x = logAxis([...points.map((point) => point.intensity), ...ridges], left, end);
  const lowestRoof = bandwidth * x.ticks[0];
  const y = logAxis([...points.map((point) => point.rate), ...peaks, lowestRoof], floor, top);

  const text = (across, down, anchor, words, look) =>
    shape("text", { x: across, y: down, "text-anchor": anchor, class: look }, words);
  const path = (look, d) => shape("path", { class: look, d });
  const grid = [
    ...x.ticks.flatMap((tick) => [
      path("grid", `M${x.place(tick)} ${top}V${floor}`),
      text(x.place(tick), floor + 16, "middle", prefixed(tick)),
    ]),
    ...y.ticks.flatMap((tick) => [
      path("grid", `M${left} ${y.place(tick)}H${end}`),
      text(left - 6, y.place(tick) + 4, "end", prefixed(tick)),
    ]),
    text(0, 12, "start", "FLOP/s"),
    text((left + end) / 2, height - 4, "middle", "FLOP for each byte"),
  ];

  const foot = y.place(lowestRoof);
  const roofs = arithmetic.flatMap(([rate, label], isSecond) => {
    const [ridge, level] = [x.place(rate / bandwidth), y.place(rate)];
    return [
      path(isSecond ? "roof second" : "roof", `M${left} ${foot}L${ridge} ${level}H${end}`),
      text(end - 4, level + (isSecond ? 15 : -6), "end", label),
    ];
  });
  const slope = Math.atan2(y.place(peaks[0]) - foot, x.place(ridges[0]) - left);
  const alongSlope = shape(
    "g",
    { transform: `translate(${left} ${foot}) rotate(${(slope * 180) / Math.PI})` },
    text(10, -6, "start", memoryLabel),
  );

  const dots = points.map(({ label, row: index, intensity, rate }) => {
    const [row, cx, cy] = [tables.work.rows[index], x.place(intensity), y.place(rate)];
    const description = [label, `${compact(intensity)} FLOP for each byte`, figuresOf(row.cells)];
    const click = () => choose(rowChoice(row));
    return shape("circle", { cx, cy, r: 6, click, ...explained(description) });
  });
  fill(chart, [...grid, ...roofs, alongSlope, ...dots]);
  const taken = [...chart.querySelectorAll("text, circle")].map(boxOf);
  for (const [index, dot] of dots.entries()) nameDot(dot, points[index].label, taken);
}

const boxOf = (node) => node.getBoundingClientRect();
const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// At the nearest free place. In a crowd, the tooltip and the table have to do.
function nameDot(dot, label, taken) {
  const chart = dot.parentNode;
  const [cx, cy] = [dot.cx.baseVal.value, dot.cy.baseVal.value];
  const name = chart.appendChild(shape("text", { class: "name" }, label));
  for (const down of [0, 16, -16, 32, -32, 48, -48]) {
    for (const [across, anchor] of [[12, "start"], [-12, "end"]]) {
      furnish(name, { x: cx + across, y: cy + down + 4, "text-anchor": anchor }, []);
      const [box, whole] = [name, chart].map(boxOf);
      const fits = box.left >= whole.left && box.right <= whole.right && box.top >= whole.top;
      if (!fits || taken.some((other) => overlap(box, other))) continue;
      taken.push(box);
      if (down) dot.before(shape("path", { class: "lead", d: `M${cx} ${cy}l${across} ${down}` }));
      return;
    }
  }
  name.remove();
}
