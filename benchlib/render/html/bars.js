// The bar charts: how each cost went over the run, and how each command's time is distributed.

const FIRST_CHARTS = 8;
const OUTLIERS = 3; // So many bars of a series can be cut off, if they would flatten the others.
const FLATTENING = 3;

// For each, its value in a window of so many calls and so much time, and how that is written.
const MEASURES = {
  "per call": [(calls, ns) => calls && ns / calls, duration],
  total: [(calls, ns) => ns, duration],
  calls: [(calls) => calls, grouped],
};

// A bar is a value and its description. Its `width` is a share of the chart's.
function barChart({ colour, caption, bars, width, tallest, ends }) {
  const drawn = bars.map(([value, description]) =>
    element("div", {
      class: value > tallest ? "outlier" : undefined,
      // A lone call among millions must still show.
      style: `--share:${value && clamp((100 * value) / tallest, 4, 100)}%;width:${100 * width}%`,
      ...explained(description),
    }),
  );
  return element(
    "figure",
    { style: `--fill:${colour}` },
    element("figcaption", {}, ...caption),
    element("div", { class: "bars" }, ...drawn),
    element("p", { class: "axis" }, ...ends.map((ns) => element("span", {}, duration(ns)))),
  );
}

function nameButton(name, label = name, chosen = () => nameChoice(name)) {
  const attributes = { class: "plain", title: label, click: () => choose(chosen()) };
  return element("button", attributes, name === null ? "" : swatch(coloursOf(name)[0]), label);
}

function showHistograms() {
  firstFew(data.histograms, FIRST_CHARTS, byId("more-histograms"), (some) =>
    fill(byId("histograms"), some.map(histogram)),
  );
}

function histogram({ name, summary, usual, bins, ends }) {
  return barChart({
    colour: coloursOf(name)[0],
    caption: [
      nameButton(name),
      ...[summary, usual].map((text) => element("p", {}, text)),
      ...nextSteps(name).slice(0, 1),
    ],
    bars: bins.map(([from, to, n]) => [n, [interval(from, to), `about ${grouped(n)}`]]),
    width: bins.length > 1 ? 1 / bins.length : 0.05,
    tallest: largest(bins.map(([, , n]) => n)),
    ends,
  });
}

function showSeries({ windowNs, strips, leftOut, apart }) {
  const more = `${grouped(leftOut)} more are left out.`;
  const remarks = [
    leftOut && `These ${strips.length} grow or have the most time. ${more}`,
    apart && "Each process counts from its own start.",
  ];
  byId("no-strips").textContent = remarks.filter(Boolean).join(" ");
  const endNs = largest([data.elapsedNs, ...strips.map((one) => one.windows.length * windowNs)]);
  let limit = FIRST_CHARTS;
  switches(byId("measures"), Object.keys(MEASURES), (name) =>
    firstFew(strips, limit, byId("more-strips"), (some) => {
      limit = some.length;
      const charts = some.map((one) => strip(one, MEASURES[name], windowNs, endNs));
      fill(byId("strips"), charts);
    }),
  )("per call");
}

function strip({ label, account, name, windows, growth }, [measured, written], windowNs, endNs) {
  const bars = windows.map(([calls, ns], index) => [
    measured(calls, ns),
    [
      interval(index * windowNs, (index + 1) * windowNs),
      calls && `${duration(ns)} in ${count(calls, "call")}, ${duration(ns / calls)} each`,
    ],
  ]);
  const ranked = bars.flatMap(([value]) => value || []).sort((a, b) => b - a);
  const usual = ranked[Math.min(OUTLIERS, ranked.length >> 2)];
  const tallest = ranked.find((value) => value <= FLATTENING * usual);
  const cut = tallest < ranked[0] ? `; ▲ ${written(ranked[0])}` : "";
  const trend = growth && `grows from ${interval(...growth)} a call`;
  const row = accountRow(account, name);
  const caption = [
    nameButton(name, label, () => row && rowChoice(row)),
    trend ? element("p", { class: "growth" }, trend) : "",
    element("p", {}, `up to ${written(tallest)}${cut}`),
  ];
  const colour = name === null ? "var(--wait)" : coloursOf(name)[0];
  return barChart({ colour, caption, bars, width: windowNs / endNs, tallest, ends: [0, endNs] });
}
