// What the reader has chosen, which every part of the page follows.
//
// A choice has a `description`. It may have a `row` of a table, a line `at` out of its `lines`, a
// `span` of the timeline, and `lights(span)` to say which spans belong to it. If it is `onPath`,
// its spans are stretches of the critical path.

let choice = null;

function choose(next) {
  choice = next;
  hideTooltip();
  announce("choice");
}

// Lights the spans whose `what` has all of these fields. A list stands for any of its values.
function spansWith(fields) {
  const wanted = Object.entries(fields).map(([key, values]) => [key, [values].flat()]);
  const matching = new Set(
    kinds.filter((what) => wanted.every(([key, values]) => values.includes(what[key]))),
  );
  return ({ what }) => matching.has(what);
}

// The variant without sizes pools the launches that are of no other.
function variantLights(row) {
  const isNamed = spansWith({ type: "command", name: (row.parent ?? row).label });
  if (!row.variant) return isNamed;
  const fits = ({ variant: [sizes, program] }, launch) =>
    sizes === launch.sizes && (!launch.program || program === launch.program);
  const belongs = (launch) =>
    row.variant[0] ? fits(row, launch) : !row.parent.children.some((one) => fits(one, launch));
  return (span) => isNamed(span) && belongs(span.what);
}

function accountLights(account) {
  const below = `${account}/`;
  return ({ what }) => what.account === account || what.account.startsWith(below);
}

// A span knows its line, but not the path of calls that led there.
function functionLights(row) {
  const isCommand = row.kind === "command";
  const lines = linesOfFunctions(
    isCommand ? [row.parent] : subtree(row).filter((one) => one.kind === "branch"),
  );
  const isNamed = isCommand ? spansWith({ type: "command", name: row.label }) : () => true;
  return (span) => lines.has(span.what.at) && isNamed(span);
}

// Of a process, or of one of its accounts, commands or lines.
function processLights({ parent, kind, label, account, at }) {
  const process = (parent ?? { label }).label;
  if (kind === "command") return spansWith({ process, type: "command", name: label });
  const isOwn = spansWith(at ? { process, at } : { process });
  const isBilled = account ? accountLights(account) : () => true;
  return (span) => isOwn(span) && isBilled(span);
}

function rowLights(row) {
  const { table, kind, label, account, at } = row;
  if (table === tables.processes) return processLights(row);
  if (table === tables.functions) return functionLights(row);
  if (table === tables.lines || table === tables.source) return at && spansWith({ at });
  if (table === tables.variants) return variantLights(row);
  if (account === undefined) return null;
  if (kind === "command") return spansWith({ type: "command", name: label, account });
  const type = { "(building)": "compiling", "(unexplained)": "wait" }[label];
  return kind === "remark" && type ? spansWith({ type, account }) : accountLights(account);
}

function rowChoice(row) {
  return { row, at: row.at, lights: rowLights(row), description: describeRow(row) };
}

function nameChoice(name) {
  const { summary } = data.histograms.find((histogram) => histogram.name === name) ?? {};
  return { lights: spansWith({ type: "command", name }), description: [name, summary] };
}

// A target is from targets.py.
function targetChoice({ text, row, lines, spans }) {
  return {
    row: row && rowOf(row, lines[0]),
    at: lines[0],
    lines,
    lights: spans && spansWith(spans),
    onPath: spans?.bound,
    description: [text],
  };
}

function spanChoice(span) {
  const { type, account, at } = span.what;
  const row = rowOf({ account }, at);
  const chosen = { span, at, onPath: type === "path", description: describeSpan(span) };
  if (type === "process") {
    const own = tables.processes?.top.find(({ label }) => label === span.what.name);
    return { ...chosen, row: own, lights: spansWith({ process: span.what.process }) };
  }
  if (type === "wait") {
    return { ...chosen, lights: (other) => other === span || waitedFor(span, other) };
  }
  if (type === "block") return { ...chosen, row, at: row?.at, lights: accountLights(account) };
  return { ...chosen, row };
}

const isCause = ({ name, account, warmup }, what) =>
  what.type === (warmup ? "compiling" : "command") &&
  what.name === name &&
  what.account === account;

function waitedFor(wait, { start, end, what }) {
  if (what.process !== wait.what.process) return false;
  return end > wait.start && start < wait.end && wait.blames.some((one) => isCause(one, what));
}
