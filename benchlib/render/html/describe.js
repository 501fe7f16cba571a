// Describes a row or a span, as a title followed by lines.

const FEW_CAUSES = 6; // As many as a tooltip has room for.
const NOTABLE = 0.01; // A smaller share of a wait is not worth naming.

function figuresOf(cells) {
  return Object.entries(cells)
    .map(([column, [text, , part]]) => `${column} ${text}${part ? ` (${part})` : ""}`)
    .join(" · ");
}

function rowTitle(row) {
  if (row.table === tables.source) return row.at ?? row.label;
  if (row.table !== tables.accounts) {
    return row.kind === "branch" || !row.parent ? row.label : `${row.label} in ${row.parent.label}`;
  }
  const account = accountLabel(row.account);
  return row.kind === "branch" ? account : `${row.label} in ${account}`;
}

function describeRow(row) {
  const facts = row.functions?.map((name) => `in ${name}`) ?? row.facts ?? [];
  const place = row.at && row.at !== rowTitle(row) && `at ${row.at}`;
  return [rowTitle(row), figuresOf(row.cells), facts.join(" · "), place];
}

function whereIs({ account, at }) {
  if (!at) return accountLabel(account);
  return account ? `${account} (${at})` : at;
}

function enqueuedBy({ account, at }) {
  return account || at ? `enqueued ${account ? "in" : "at"} ${whereIs({ account, at })}` : "";
}

// As in legend.py. Host work has a name where it may have been something else.
function boundLabel({ bound, name }) {
  return { ranks: "MPI", host: name ? `host ${name}` : bound }[bound] ?? bound;
}

function describeSpan(span, mostCauses = Infinity) {
  const { type, name, bound, critical, details } = span.what;
  const when = `${duration(span.end - span.start)}, from ${duration(span.start)}`;
  switch (type) {
    case "block":
    case "process":
      return [name, when];
    case "asleep":
      return [name ? `Waiting for ${name}` : "Asleep", when];
    case "sample":
      return [span.what.at, `A sample found it at work, at ${duration(span.start)}`];
    case "path":
      return [
        `Critical path: ${boundLabel(span.what)}`,
        when,
        name && bound !== "host" && `${name}, ${whereIs(span.what)}`,
      ];
    case "compiling":
      return [name ? `The driver compiled ${name}` : "Building", when, whereIs(span.what)];
    case "wait":
      return describeWait(span, mostCauses);
    default:
      return [
        name,
        [duration(span.deviceNs), details].filter(Boolean).join(" · "),
        enqueuedBy(span.what),
        span.delay !== null && `started ${duration(Math.max(span.delay, 0))} after its call`,
        critical && "on the critical path",
      ];
  }
}

// The lines that enqueued what a wait is blamed on, the largest first. A blame knows only the
// account, but the commands that ran know their lines.
function placesOf(blame, wait, ran) {
  const times = new Map();
  for (const { start, end, what } of ran.filter(({ what }) => what.at && isCause(blame, what))) {
    const ns = Math.min(end, wait.end) - Math.max(start, wait.start);
    times.set(what.at, (times.get(what.at) ?? 0) + ns);
  }
  const least = NOTABLE * sum([...times.values()]);
  const ranked = [...times].sort((a, b) => b[1] - a[1]);
  return ranked.filter(([, ns]) => ns >= least).map(([at]) => at);
}

// Its causes, the largest first. Time without a command is one of them.
function describeWait(wait, mostCauses) {
  const { start, end, what, blames } = wait;
  const timeOf = (some) => sum(some.map((cause) => cause.ns));
  const ran = allLanes().flatMap(({ spans }) => spans.filter((span) => waitedFor(wait, span)));
  const [least, rest] = [NOTABLE * (end - start), { ns: end - start - timeOf(blames) }];
  const causes = [...blames, ...(rest.ns > least ? [rest] : [])].sort((a, b) => b.ns - a.ns);
  const describe = (cause) => {
    const { name, account, warmup, ns } = cause;
    if (cause === rest) return `${duration(ns)} in which no timed command ran`;
    const by = enqueuedBy({ account, at: placesOf(cause, wait, ran).join(", ") });
    return `${duration(ns)} for ${warmup ? "the driver to compile " : ""}${name}${by && `, ${by}`}`;
  };
  const [lines, smaller] = [causes.slice(0, mostCauses).map(describe), causes.slice(mostCauses)];
  if (timeOf(smaller) > (end - start) / 10) {
    const pooled = `${duration(timeOf(smaller))} for ${grouped(smaller.length)} smaller causes`;
    lines.push(smaller.length > 1 ? pooled : describe(smaller[0]));
  }
  return [`${whereIs(what)} waited ${duration(end - start)} in ${what.name}`, ...lines];
}
