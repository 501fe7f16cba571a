// The data, and what every part of the page uses. Names reach the page as text nodes only.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

// There can be more children than a call takes arguments.
function fill(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const accountLabel = (path) => path || "(unbilled)";

// The same as render/units.py.
function duration(ns) {
  const size = Math.abs(ns);
  if (size < 999.5) return `${ns.toFixed(0)} ns`;
  if (size < 999_950) return `${(ns / 1e3).toFixed(1)} µs`;
  if (size < 999_950_000) return `${(ns / 1e6).toFixed(1)} ms`;
  if (size < 999.995e9) return `${(ns / 1e9).toFixed(2)} s`;
  return size < 6000e9 ? `${(ns / 60e9).toFixed(1)} min` : `${(ns / 3600e9).toFixed(1)} h`;
}

function share(part, whole) {
  const percent = (100 * part) / whole;
  return percent > 0 && percent < 0.5 ? "<1%" : `${percent.toFixed(0)}%`;
}

const colours = new Map(data.colours.map(([name, ...pair]) => [name, pair]));

// The colour of a kernel or transfer, and that of text on it.
const coloursOf = (name) => colours.get(name) ?? data.grey;

function swatch(name) {
  return element("span", { class: "swatch", style: `background:${coloursOf(name)[0]}` });
}

// A description is a title, followed by lines.
function describeIn(parent, [title, ...lines]) {
  const paragraphs = lines.filter(Boolean).map((line) => element("p", {}, line));
  fill(parent, [element("b", {}, title), ...paragraphs]);
}

function showTooltip({ clientX, clientY }, description) {
  const tooltip = byId("tooltip");
  describeIn(tooltip, description);
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = clientY + 18 + height < innerHeight;
  const room = document.documentElement.clientWidth - width - 4;
  tooltip.style.left = `${clamp(clientX + 12, 4, room)}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - 10 - height}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

// Attributes that give an element a tooltip.
const explained = (description) => ({
  pointermove: (event) => showTooltip(event, description),
  pointerleave: hideTooltip,
});
