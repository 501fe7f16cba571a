// The data, and what every part of the page uses. Names reach the page as text nodes only.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// An attribute whose value is a function is a listener.
function furnish(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

function element(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

// There can be more children than a call takes arguments.
function fill(parent, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  parent.replaceChildren(fragment);
}

// The parts of the page tell each other things through events on the window.
const announce = (type, detail) => dispatchEvent(new CustomEvent(type, { detail }));
const listen = (type, action) => addEventListener(type, ({ detail }) => action(detail));

// Fills `parent` with buttons of which one is pressed, and returns the way to press one.
function switches(parent, names, action) {
  const press = (pressed) => {
    for (const [index, name] of names.entries()) {
      parent.children[index].setAttribute("aria-pressed", name === pressed);
    }
    action(pressed);
  };
  fill(
    parent,
    names.map((name) => element("button", { click: () => press(name) }, name)),
  );
  return press;
}

// Draws the first few items, and has `button` offer them all.
function firstFew(items, few, button, draw) {
  button.hidden = items.length <= few;
  button.textContent = `Show all ${grouped(items.length)}`;
  button.onclick = () => firstFew(items, Infinity, button, draw);
  draw(items.slice(0, few));
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value), -Infinity);
const smallest = (values) => values.reduce((least, value) => Math.min(least, value), Infinity);
const accountLabel = (path) => path || "(unbilled)";
const grouped = (number) => number.toLocaleString("en");
const count = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

// The same as model/units.py.
function duration(ns) {
  const size = Math.abs(ns);
  if (size < 999.5) return `${ns.toFixed(0)} ns`;
  if (size < 999_950) return `${(ns / 1e3).toFixed(1)} µs`;
  if (size < 999_950_000) return `${(ns / 1e6).toFixed(1)} ms`;
  if (size < 999.995e9) return `${(ns / 1e9).toFixed(2)} s`;
  return size < 6000e9 ? `${(ns / 60e9).toFixed(1)} min` : `${(ns / 3600e9).toFixed(1)} h`;
}

const interval = (from, to) => `${duration(from)} to ${duration(to)}`;

function share(part, whole) {
  const percent = (100 * part) / whole;
  return percent > 0 && percent < 0.5 ? "<1%" : `${percent.toFixed(0)}%`;
}

const colours = new Map(data.colours?.map(([name, ...look]) => [name, look]));
const stripeAngles = new Map(data.colours?.map(([, colour, , angle]) => [colour, angle]));
const STRIPE = "#ffffff66";

// The colour of a kernel or transfer, and that of text on it.
const coloursOf = (name) => colours.get(name) ?? data.grey;

function swatch(colour, look = "") {
  const angle = stripeAngles.get(colour);
  const stripes = `repeating-linear-gradient(${angle}deg, ${STRIPE} 0 2px, transparent 0 5px)`;
  const style = `--fill:${colour};${angle ? `background-image:${stripes}` : ""}`;
  return element("span", { class: `swatch ${look}`, style });
}
