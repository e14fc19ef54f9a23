// What the charts share.

import { element, swatch } from "../dom.js";

/** @import {TableRow} from "../types.js" */

/** @param {{name: string, css: string}[]} entries */
export function legend(entries) {
  const items = entries.map(({ name, css }) => element("span", {}, swatch(css), name));
  return element("p", { className: "legend" }, ...items);
}

/** Names a row's device by as little as tells it from the others. @param {TableRow[]} rows */
export function deviceNamer(rows) {
  const distinct = (/** @type {(row: TableRow) => string} */ key) => new Set(rows.map(key)).size;
  const files = distinct((row) => row.file);
  const ranksSuffice = distinct((row) => `${row.rank}`) === files;
  const hasSeveralGpus = distinct((row) => `${row.file} ${row.device}`) > files;
  return (/** @type {TableRow} */ row) => {
    const device = row.device === null ? "CPU" : `GPU ${row.device}`;
    if (row.rank === null && files === 1) return device;
    const trace = row.rank !== null && ranksSuffice ? `Rank ${row.rank}` : row.file;
    return hasSeveralGpus ? `${trace}, ${device}` : trace;
  };
}
