// Gives the sentences of summary.py their links, and says which parts of a merged run are sums.

function linkNotes() {
  for (const item of document.querySelectorAll("[data-note]")) {
    const links = linksOf(targetChoice(data.targets[item.dataset.note]));
    if (links.length) item.append(element("span", { class: "links" }, ...links));
  }
  if (byId("path").hidden) return;
  const click = () => {
    choose(null);
    announce("show-path", true);
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  const link = element("button", { class: "link", click }, "critical path");
  byId("verdict").firstChild?.append(element("span", { class: "links" }, link));
}

function markSums() {
  const text = `summed over ${grouped(data.processes)} processes`;
  for (const heading of document.querySelectorAll(".summed h2")) {
    heading.after(element("span", { class: "badge" }, text));
  }
}
