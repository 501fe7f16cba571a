// Gives the sentences of summary.py their links, and adds those on the longest single waits.

const LONGEST_WAITS = 8;

const linkList = (links) => element("span", { class: "links" }, ...links);

function listLongestWaits() {
  const waits = allLanes().flatMap(({ spans }) => spans.filter(({ what }) => what.type === "wait"));
  waits.sort((a, b) => b.end - b.start - (a.end - a.start));
  for (const chosen of waits.slice(0, LONGEST_WAITS).map(spanChoice)) {
    const [title, ...causes] = describeSpan(chosen.span, 1);
    const cause = causes.join("; ");
    const whose = chosen.span.what.process && `${chosen.span.what.process}: `;
    const words = [element("p", {}, whose, title), element("p", { class: "cause" }, cause)];
    byId("longest").append(element("li", {}, ...words, linkList(linksOf(chosen))));
  }
}

function linkNotes() {
  for (const item of document.querySelectorAll("[data-note]")) {
    item.append(linkList(linksOf(targetChoice(data.targets[item.dataset.note]))));
  }
  if (byId("path").hidden) return;
  const click = () => {
    choose(null);
    announce("show-path", true);
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  const link = element("button", { class: "link", click }, "critical path");
  byId("verdict").firstChild?.append(linkList([link]));
}
