// Stands in for the server, so that the tab's tables and charts work on the report's rows.

/** @import {Parameters} from "../base/api.js" */
/** @import {Context, TableReply, TableRow, TraceEntry} from "../base/types.js" */
/** @import {PackedTable, Report} from "./types.js" */

/** @param {Report} report @returns {Context} */
export function offlineContext({ name, tables }) {
  const traces = tables.overview.rows.map(({ file, rank }) => {
    const worker = file.split("/").at(-1);
    return /** @type {TraceEntry} */ ({ id: file, file, rank, worker, span: 1, state: "ready" });
  });
  const run = { name, traces };
  return {
    run,
    runs: [run],
    trace: traces[0],
    parameters: {},
    table: async (view, parameters = {}) => {
      const table = tables[view];
      return table ? select(table, parameters) : null;
    },
    get: (route) => Promise.reject(new Error(`A report has no server to ask for ${route}.`)),
    open: () => {},
  };
}

/** As the `table` route does. @param {PackedTable} table @param {Parameters} parameters @returns {TableReply} */
function select(table, { trace, filter, sort, descending, offset = 0, limit = Infinity }) {
  const all = table.rows.filter((row) => !trace || row.file === trace);
  const rows = all.filter((row) => !filter || matches(row, `${filter}`.toLowerCase()));
  if (sort) rows.sort((a, b) => compare(a[sort], b[sort], descending ? -1 : 1));
  const page = rows.slice(Number(offset), Number(offset) + Number(limit));
  return {
    ...table,
    rows: page,
    total: rows.length,
    unfiltered: all.length,
    errors: [],
    pending: 0,
  };
}

/** @param {TableRow} row @param {string} text in lower case */
function matches(row, text) {
  if (text.replace(/^\s*rank/, "").trim() === `${row.rank}`) return true;
  return Object.entries(row).some(
    ([name, value]) =>
      name !== "file" && typeof value === "string" && value.toLowerCase().includes(text),
  );
}

/** Unknown values come last either way. @param {any} a @param {any} b @param {number} direction */
function compare(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  return direction * (Number(a > b) - Number(a < b));
}
