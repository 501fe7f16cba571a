// What the reader has chosen, which every part of the page follows.
//
// A choice has a `description`. It may have `lights(span)`, to say which spans of the timeline
// belong to it, and the `row` of the tree or the `span` that it was made from.

let choice = null;

function choose(next) {
  choice = next;
  hideTooltip();
  byId("chosen").hidden = !choice;
  if (choice) describeIn(byId("details"), choice.description);
  dispatchEvent(new Event("choice"));
}

function describeRow(row) {
  const figures = data.columns
    .filter(([column]) => column in row.cells)
    .map(([column]) => `${column} ${row.cells[column][0]}`);
  const account = accountLabel(row.account);
  const title = row.isAccount ? account : `${row.label} in ${account}`;
  return [title, figures.join(" · "), row.facts.join(" · ")];
}

function rowChoice(row) {
  const below = `${row.account}/`;
  const lights = row.isAccount
    ? ({ what }) => what.account === row.account || what.account.startsWith(below)
    : ({ what }) => isCommand(what, row.label) && what.account === row.account;
  return { row, lights, description: describeRow(row) };
}

function nameChoice(name) {
  const { summary } = data.histograms.find((histogram) => histogram.name === name);
  return { lights: ({ what }) => isCommand(what, name), description: [name, summary] };
}

function spanChoice(span) {
  const description = describeSpan(span);
  const { type, account } = span.what;
  if (type === "wait") {
    return { span, description, lights: (other) => other === span || waitedFor(span, other) };
  }
  const row = data.rows.find((one) => one.isAccount && one.account === account);
  const lights = type === "block" && row ? rowChoice(row).lights : null;
  return { span, row, description, lights };
}

function isCommand(what, name) {
  return what.type === "command" && what.name === name;
}

function waitedFor(wait, span) {
  // The driver compiles a first launch just before it starts, which can be after the wait.
  return wait.blames.some(
    ({ name, account, warmup }) =>
      isCommand(span.what, name) &&
      span.what.account === account &&
      span.end > wait.start &&
      span.start - (warmup ? span.delay : 0) < wait.end,
  );
}

function describeSpan(span) {
  const { type, name, account, place } = span.what;
  const length = span.end - span.start;
  if (type === "block") return [name, `${duration(length)}, from ${duration(span.start)}`];
  if (type === "command") {
    return [
      name,
      [duration(span.deviceNs), ...span.remarks].join(" · "),
      `enqueued in ${accountLabel(account)}${place ? ` (${place})` : ""}`,
      span.delay !== null && `started ${duration(Math.max(span.delay, 0))} after its call`,
    ];
  }
  const lines = span.blames.map((blame) => {
    const cause = blame.warmup ? `the driver to compile ${blame.name}` : blame.name;
    return `${duration(blame.ns)} for ${cause}, enqueued in ${accountLabel(blame.account)}`;
  });
  const rest = span.blames.reduce((left, blame) => left - blame.ns, length);
  if (rest > length / 100) lines.push(`${duration(rest)} that no timed command explains`);
  return [`${accountLabel(account)} waited ${duration(length)} in ${name}`, ...lines];
}
