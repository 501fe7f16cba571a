// Leads from a choice to its row, its line and its place on the timeline, as far as it has them.

const CARD_CLEARANCE = 48; // Pixels.

function linksOf(subject) {
  const { row, lines = [subject.at], span, lights, onPath } = subject;
  const link = (text, go, at = subject.at) => {
    const click = () => {
      choose({ ...subject, at });
      go();
    };
    return element("button", { class: "link", click }, text);
  };
  const links = [];
  for (const at of lines) {
    const line = sourceRows.get(at) ?? lineRows.get(at);
    if (line) links.push(link(at, () => line.table.tree.reveal(line), at));
  }
  const isListed = row && [...mainTables, tables.processes].includes(row.table);
  if (isListed && !(row.table === tables.lines && links.length)) {
    links.push(link("row", () => row.table.tree.reveal(row)));
  }
  const isLit = (what) => (onPath || what.type !== "path") && lights?.({ what });
  if (span || kinds.some(isLit)) {
    links.push(link("timeline", () => announce("show-spans")));
  }
  return links;
}

// The commands that lead on from a costly kernel.
function nextSteps(kernel) {
  const [, ...commands] = data.nextSteps?.find(([name]) => name === kernel) ?? [];
  const leads = ["See inside it: ", "Get a patch: "];
  return commands.map((text, at) => element("p", {}, leads[at], element("code", {}, text)));
}

let pressedAt = null; // How far down the window the pointer was pressed, if no key came since.
addEventListener("pointerdown", ({ clientY }) => (pressedAt = clientY), true);
addEventListener("keydown", () => (pressedAt = null), true);

// The card goes to the top of the window where it would cover what was chosen.
function placeCard(card) {
  const { top, bottom } = document.activeElement.getBoundingClientRect();
  const y = pressedAt ?? (top + bottom) / 2;
  card.classList.toggle("above", y > innerHeight - card.offsetHeight - CARD_CLEARANCE);
}

function showChoice() {
  const isFromCard = byId("chosen").matches(":focus-within");
  byId("chosen").hidden = !choice;
  if (!choice) return;
  describeIn(byId("details"), choice.description);
  const { row, span, description } = choice;
  const isKernel = row?.kind === "command" || span?.what.type === "command";
  fill(byId("steps"), nextSteps(isKernel ? (span?.what.name ?? row.label) : description[0]));
  fill(byId("links"), linksOf(choice));
  if (!isFromCard) placeCard(byId("chosen"));
}
