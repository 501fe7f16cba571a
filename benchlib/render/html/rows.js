// The tables of tables.py, with each row linked to its table, its parent and its children.

const { tables } = data;

for (const [name, table] of Object.entries(tables)) {
  Object.assign(table, { name, top: [] });
  const path = [];
  for (const row of table.rows) {
    path[row.depth] = row;
    Object.assign(row, { table, parent: path[row.depth - 1], children: [] });
    (row.parent?.children ?? table.top).push(row);
  }
}

const valueOf = (row, column) => row.cells[column]?.[1] ?? 0;
const subtree = (row) => [row, ...row.children.flatMap(subtree)];

// Without accounts of its own, a program is better told by its functions.
const hasAccounts = Boolean(tables.accounts?.rows.some((row) => row.account));
const codeTables = [tables.functions, tables.lines];
const mainTables = (
  hasAccounts ? [tables.accounts, ...codeTables] : [...codeTables, tables.accounts]
).filter(Boolean);

// By `at`. A line that is in two functions has two rows, of which the costlier comes first.
const [lineRows, sourceRows] = [tables.lines, tables.source].map((table) => {
  const rows = table?.rows.filter((row) => row.at) ?? [];
  return new Map(rows.reverse().map((row) => [row.at, row]));
});

// The row of an account, or of one of its commands.
const accountRow = (account, name) =>
  tables.accounts?.rows.find((row) => row.account === account && (!name || row.label === name));

// A command's row is that of this line, or else the costliest. For unbilled time it is the line's
// row, which says more than the account's.
function rowOf({ account = "", name }, at) {
  if (!name) return (!account && lineRows.get(at)) || accountRow(account);
  const isNamed = (row) => row.kind === "command" && row.label === name;
  const named = mainTables.find((table) => table.rows.some(isNamed))?.rows.filter(isNamed) ?? [];
  named.sort((a, b) => valueOf(b, "device") - valueOf(a, "device"));
  return named.find((row) => row.at === at) ?? named[0];
}

// Whether a filter's text is in a place or in any of some names. Only a text such as "life.py"
// or ":62" is sought in the place, or the kernel `life` could not be found in life.py.
function holds(text, at, ...names) {
  return [/[.:]/.test(text) ? at : null, ...names].some((one) => one?.toLowerCase().includes(text));
}

const fileOf = (at) => at.slice(0, at.lastIndexOf(":"));

// The lines of these rows' functions, as a set of `at`.
function linesOfFunctions(rows) {
  // A label ends in its file wherever the function's name is not enough.
  const wanted = new Set(rows.map((row) => row.label));
  const isWanted = (name, at) => wanted.has(`${name} ${fileOf(at)}`) || wanted.has(name);
  const lines = [...lineRows.values()].filter(({ functions, at }) =>
    functions.some((name) => isWanted(name, at)),
  );
  return new Set(lines.map((line) => line.at));
}
