// The distribution of each kernel's and transfer's device time.

const FIRST_HISTOGRAMS = 12;

function showHistograms(limit = FIRST_HISTOGRAMS) {
  fill(byId("histograms"), data.histograms.slice(0, limit).map(histogram));
  byId("more").hidden = data.histograms.length <= limit;
  byId("more").textContent = `Show all ${data.histograms.length}`;
  byId("more").onclick = () => showHistograms(Infinity);
}

function histogram({ name, summary, bins, min, median, p95, max }) {
  const tallest = Math.max(...bins.map((bin) => bin[2]));
  const bars = bins.map(([from, to, number]) =>
    element("div", {
      // A lone outlier among millions must still show.
      style: `--share:${number && Math.max((100 * number) / tallest, 4)}%`,
      ...explained([
        `${duration(from)} to ${duration(to)}`,
        `about ${number.toLocaleString("en")}`,
      ]),
    }),
  );
  const along =
    max > min ? Math.log((median + 1) / (min + 1)) / Math.log((max + 1) / (min + 1)) : 0.5;
  const pointer = element("i", { style: `left:${100 * along}%`, title: "median" });
  const line = (...parts) => element("p", {}, ...parts.map((part) => element("span", {}, part)));
  return element(
    "figure",
    { style: `--fill:${coloursOf(name)[0]}` },
    element("figcaption", {}, nameButton(name)),
    line(summary),
    line(`median ${duration(median)} · p95 ${duration(p95)}`),
    element("div", { class: "bins" }, ...bars, pointer),
    line(duration(min), duration(max)),
  );
}

function nameButton(name) {
  const click = () => choose(nameChoice(name));
  return element("button", { class: "plain", title: name, click }, swatch(name), name);
}
