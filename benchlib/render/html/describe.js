// Describes a row or a span, as a title followed by lines.

const FEW_CAUSES = 6; // As many as a tooltip has room for.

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

function describeWait(wait, mostCauses) {
  const { start, end, what, blames } = wait;
  const timeOf = (some) => sum(some.map((blame) => blame.ns));
  // A blame knows the account that enqueued, but only the commands know the line.
  const ran = allLanes().flatMap(({ spans }) => spans.filter((span) => waitedFor(wait, span)));
  const causes = [...new Set(ran.map((span) => span.what))];
  const lines = blames.slice(0, mostCauses).map((blame) => {
    const { name, account, warmup, ns } = blame;
    const places = causes.filter((one) => one.at && isCause(blame, one)).map((one) => one.at);
    const by = enqueuedBy({ account, at: [...new Set(places)].join(", ") });
    return `${duration(ns)} for ${warmup ? "the driver to compile " : ""}${name}${by && `, ${by}`}`;
  });
  const smaller = blames.slice(mostCauses);
  if (smaller.length) {
    lines.push(`${duration(timeOf(smaller))} for ${count(smaller.length, "smaller cause")}`);
  }
  const rest = end - start - timeOf(blames);
  if (rest > (end - start) / 100) lines.push(`${duration(rest)} in which no timed command ran`);
  return [`${whereIs(what)} waited ${duration(end - start)} in ${what.name}`, ...lines];
}
