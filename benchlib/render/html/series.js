// How the costliest accounts and commands went over the whole run, even if its timeline was cut.

const FIRST_STRIPS = 6;
const OUTLIERS = 3; // So many bars can be cut off, if they would flatten all the others.
const FLATTENING = 3;

// For each, its value in a window of so many calls and so much time, and how that is written.
const MEASURES = {
  "per call": [(calls, ns) => ns / calls, duration],
  total: [(calls, ns) => ns, duration],
  calls: [(calls) => calls, grouped],
};

class Series {
  strips = [];

  constructor({ windowNs, strips, leftOut }) {
    byId("no-strips").textContent = leftOut
      ? `These are the ${strips.length} with the most time. ${grouped(leftOut)} more are left out.`
      : "";
    this.windowNs = windowNs;
    const windows = largest(strips.map((strip) => strip.windows.length));
    this.endNs = Math.max(data.elapsedNs ?? 0, windows * windowNs);
    switches(byId("measures"), Object.keys(MEASURES), (name) => {
      this.measure = MEASURES[name];
      this.draw();
    })("per call");
    firstFew(strips, FIRST_STRIPS, byId("more-strips"), (some) => {
      this.strips = some;
      this.draw();
    });
  }

  draw() {
    const ends = [0, this.endNs / 2, this.endNs].map((ns) => element("span", {}, duration(ns)));
    const axis = element("p", { class: "axis" }, ...ends);
    fill(byId("strips"), [...this.strips.map((strip) => this.strip(strip)), axis]);
  }

  strip({ label, account, name, windows, growth }) {
    const [measured, written] = this.measure;
    const values = windows.map(([calls, ns]) => calls && measured(calls, ns));
    const ranked = values.filter(Boolean).sort((a, b) => b - a);
    const usual = ranked[Math.min(OUTLIERS, ranked.length >> 2)];
    const tallest = ranked.find((value) => value <= FLATTENING * usual);
    const bars = windows.flatMap(([calls, ns], index) => {
      if (!calls) return [];
      const [from, width] = [index * this.windowNs, (100 * this.windowNs) / this.endNs];
      const height = clamp((100 * values[index]) / tallest, 4, 100);
      return element("div", {
        class: values[index] > tallest ? "outlier" : undefined,
        style: `left:${index * width}%;width:${width}%;--share:${height}%`,
        ...explained([
          `${duration(from)} to ${duration(from + this.windowNs)}`,
          `${duration(ns)} in ${count(calls, "call")}, ${duration(ns / calls)} each`,
        ]),
      });
    });
    const row = accountRow(account, name);
    const click = () => choose(row && rowChoice(row));
    const mark = name === null ? [] : [swatch(name)];
    const cut = tallest < ranked[0] ? `; ▲ ${written(ranked[0])}` : "";
    const trend = growth && `grows from ${growth.map(duration).join(" to ")} a call`;
    const caption = element(
      "figcaption",
      {},
      element("button", { class: "plain", title: label, click }, ...mark, label),
      trend ? element("p", { class: "growth" }, trend) : "",
      element("p", {}, `up to ${written(tallest)}${cut}`),
    );
    const style = `--fill:${name === null ? "var(--wait)" : coloursOf(name)[0]}`;
    return element("figure", { style }, caption, element("div", { class: "windows" }, ...bars));
  }
}
