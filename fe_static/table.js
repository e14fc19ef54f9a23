// Shows any view's Table. The server sorts it and writes its CSV.

import { get, messageOf, routeUrl } from "./api.js";
import { element, fill, message } from "./dom.js";
import { formatBytes, formatCount, formatDuration, sentenceCase } from "./format.js";

/** @import {Cell, Column, Run, TableReply, TraceEntry} from "./types.js" */

/** @type {Record<string, (value: number) => string>} */
const FORMAT_OF_UNIT = {
  us: (valueUs) => formatDuration(1000 * valueUs),
  bytes: formatBytes,
  count: (count) => formatCount(count),
};

export class TableView {
  root = element("div", { className: "table-view" });
  #view;
  #run;
  #onOpen;
  #loading = new AbortController();
  #tracesShown = "";
  /** @type {{sort?: string, descending?: number}} */
  #order = {};

  /** @param {string} view @param {Run} run @param {(trace: TraceEntry) => void} onOpen */
  constructor(view, run, onOpen) {
    this.#view = view;
    this.#run = run;
    this.#onOpen = onOpen;
  }

  close() {
    this.#loading.abort();
  }

  /** Fills in as the run's traces are indexed. @param {Run} run */
  update(run) {
    this.#run = run;
    const traces = run.traces.map(({ version, state }) => version + state).join();
    if (traces === this.#tracesShown) return;
    this.#tracesShown = traces;
    this.#load();
  }

  async #load() {
    this.close();
    this.#loading = new AbortController();
    const { signal } = this.#loading;
    const parameters = { view: this.#view, run: this.#run.name, ...this.#order };
    try {
      const table = await get("table", parameters, signal);
      this.#show(table, routeUrl("table", { ...parameters, format: "csv" }));
    } catch (error) {
      if (signal.aborted) return;
      this.#tracesShown = "";
      fill(this.root, message("This view could not be loaded", element("p", {}, messageOf(error))));
    }
  }

  /** @param {TableReply} table @param {string} csvUrl */
  #show({ columns, rows, errors, pending }, csvUrl) {
    const hadFocus = this.root.querySelector("thead :focus") !== null;
    const headings = element("tr", {}, ...columns.map((column) => this.#heading(column)));
    const body = rows.map((row) =>
      element("tr", {}, ...columns.map((column) => this.#cell(column, row[column.name]))),
    );
    fill(
      this.root,
      element(
        "p",
        { className: "caption" },
        formatCount(rows.length, "row"),
        pending > 0 && ` · still indexing ${formatCount(pending, "trace")}`,
        " · ",
        element("a", { href: csvUrl, download: `${this.#view}.csv` }, "Download CSV"),
      ),
      element("table", {}, element("thead", {}, headings), element("tbody", {}, ...body)),
      ...errors.map((error) => element("p", { className: "error" }, `Left out: ${error}`)),
    );
    if (hadFocus) headings.querySelector(/** @type {"button"} */ ("[aria-sort] button"))?.focus();
  }

  /** @param {Column} column */
  #heading({ name, unit, meaning }) {
    const direction = this.#order.descending ? "descending" : "ascending";
    const ariaSort = this.#order.sort === name ? direction : null;
    const onclick = () => {
      const descending = ariaSort ? ariaSort === "ascending" : unit !== null;
      this.#order = { sort: name, ...(descending && { descending: 1 }) };
      this.#load();
    };
    const text = sentenceCase(name.replace(`_${unit}`, ""));
    const button = element("button", { title: meaning, onclick }, text);
    return element("th", { className: unit ? "number" : "", ariaSort }, button);
  }

  /** @param {Column} column @param {Cell} value */
  #cell({ name, unit }, value) {
    const trace = name === "file" && this.#run.traces.find(({ file }) => file === value);
    if (trace) {
      const link = { className: "link", title: "Open its timeline" };
      const onclick = () => this.#onOpen(trace);
      return element("td", {}, element("button", { ...link, onclick }, trace.file));
    }
    if (Array.isArray(value)) return element("td", {}, ...value.map((v) => element("p", {}, v)));
    if (typeof value === "number" && unit) {
      const text = FORMAT_OF_UNIT[unit]?.(value) ?? `${value} ${unit}`;
      return element("td", { className: "number", title: `${value} ${unit}` }, text);
    }
    return element(
      "td",
      {},
      typeof value === "boolean" ? (value ? "yes" : "no") : `${value ?? ""}`,
    );
  }
}
