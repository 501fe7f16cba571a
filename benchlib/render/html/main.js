// Shows the parts that this run has the data for.

function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  byId("theme").setAttribute("aria-pressed", dark);
  dispatchEvent(new Event("theme"));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(prefersDark.matches);
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
byId("theme").addEventListener("click", () => {
  setTheme(!document.documentElement.classList.contains("dark"));
});

byId("clear").addEventListener("click", () => choose(null));
addEventListener("wheel", hideTooltip);
addEventListener("keydown", ({ key }) => key === "Escape" && choose(null));

const topRows = linkRows(data.rows);
const times = ["wall", "device"].filter((time) => topRows.some((row) => valueOf(row, time)));

byId("timeline").hidden = !data.panels.length;
byId("accounts").hidden = !topRows.length;
byId("flame").hidden = !times.length;
byId("distributions").hidden = !data.histograms.length;

const timelines = data.panels.map((panel) => new Timeline(panel, byId("panels")));
showLegend();
new Tree(topRows);
if (times.length) new Flame(topRows, times);
showHistograms();
