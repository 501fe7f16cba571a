// Shows the parts that this run has the data for.

const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";

listen("choice", showChoice);
byId("clear").addEventListener("click", () => choose(null));
addEventListener("wheel", hideTooltip);
addEventListener("keydown", ({ key }) => key === "Escape" && choose(null));

// A part may measure its section, so that is shown first.
function section(id, isWanted, show) {
  if (!isWanted) return;
  byId(id).hidden = false;
  show?.();
  const title = byId(id).querySelector("h2").textContent;
  document.querySelector("nav").append(element("a", { href: `#${id}` }, title));
}

function addTables(id, names, firstRows = 12) {
  for (const name of names) if (name in tables) new Tree(tables[name], byId(id), firstRows);
}

function showSource() {
  const tree = new Tree(tables.source, byId("source"));
  const [costliest] = [...tree.shown].sort((a, b) => longestTime(b) - longestTime(a));
  const scroller = tree.box.firstChild;
  scroller.scrollTop = costliest.line.offsetTop - (2 * scroller.clientHeight) / 3;
}

// Choosing a process, here or on the timeline, unfolds what it did.
function showProcesses() {
  const tree = new Tree(tables.processes, byId("processes"), 40);
  tree.foldWhere(() => true);
  listen("choice", () => tree.folds.delete(choice?.row) && tree.draw());
}

function showParts({ panels }) {
  const changes = Object.keys(tables).filter((name) => name.endsWith("Change"));
  section("change", changes.length, () => addTables("change", changes, 40));

  section("processes", tables.processes, () => {
    showProcesses();
    addTables("processes", ["mpi", "wallSpread", "deviceSpread"]);
  });

  section("timeline", panels.length, () => {
    timelines.push(...panels.map((panel) => new Timeline(panel, byId("panels"))));
    showLegend(false);
    byId("timeline").append(byId("cuts"));
    byId("path").hidden = !panels.some((panel) => panel.paths.length);
    byId("path").addEventListener("click", () => announce("show-path", !isPressed("path")));
    listen("show-path", (shown) => {
      byId("path").setAttribute("aria-pressed", shown);
      showLegend(shown);
    });
  });

  section("totals", mainTables.length, showTabs);
  section("source", tables.source, showSource);

  const stacks = mainTables.filter((table) => flameTimes(table).length);
  section("flame", stacks.length, () => showFlame(stacks));

  listLongestWaits();
  section("waits", byId("waits").querySelector("li"));

  section("series", data.series, () => showSeries(data.series));

  section("kernels", data.histograms.length, () => {
    showHistograms();
    addTables("kernels", ["variants"], 24);
  });

  section("roofline", data.roofline, () => {
    byId("no-roofs").hidden = Boolean(data.roofline.peaks);
    if (data.roofline.points.length) {
      new ResizeObserver(() => drawRoofline(data.roofline)).observe(byId("roofs"));
    } else {
      byId("roofs").remove();
    }
    addTables("roofline", ["work"]);
  });

  linkNotes();
}

inflated(data.timeline).then((timeline) => {
  kinds = timeline.kinds;
  showParts(timeline);
  document.querySelector("main").removeAttribute("aria-busy");
});
