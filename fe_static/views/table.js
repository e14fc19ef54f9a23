// Shows any view's Table, a page at a time. The server sorts it and writes its CSV.

import { routeUrl } from "../api.js";
import { element, fill } from "../dom.js";
import { formatCount, formatValue, sentenceCase } from "../format.js";
import { ranksSuffice } from "./parts.js";

/** @import {Cell, Column, TableReply, TableRow} from "../types.js" */
/** @import {Context} from "./page.js" */

/**
 * @typedef {object} TableOptions
 * @property {string} view
 * @property {string} [title]
 * @property {string[]} [hidden] columns left to the CSV file
 * @property {number} [pageRows]
 * @property {boolean} [explainsAbsence] shows its own notes; otherwise it hides when empty
 */

/** @type {Record<string, string>} */
const HEADINGS = {
  algbw_gbps: "Algorithm bw",
  busbw_gbps: "Bus bw",
  in_place_busbw_gbps: "In-place bus bw",
  overlap_pct: "Hidden",
  overlap_us: "Overlapped",
  of_expected_pct: "Of nccl-tests",
  bytes: "Size",
};

/** What an empty cell means, where it is not "unknown". @type {Record<string, string>} */
const BLANKS = { device: "CPU", step: "none" };

export class TableSection {
  root = element("section");
  #options;
  #context;
  #offset = 0;
  #loads = 0;
  /** @type {{sort?: string, descending?: number}} */
  #order = {};

  /** @param {TableOptions} options @param {Context} context */
  constructor(options, context) {
    this.#options = { pageRows: 20, ...options };
    this.#context = context;
  }

  async load() {
    const { view, pageRows } = this.#options;
    const load = ++this.#loads;
    const paging = { offset: this.#offset, limit: pageRows };
    const table = await this.#context.table(view, { ...this.#order, ...paging });
    if (!table || load !== this.#loads) return;
    if (table.rows.length || !this.#offset) return this.#show(table);
    this.#offset = 0; // the run has shrunk
    await this.load();
  }

  /** @param {TableReply} table */
  #show(table) {
    const { title, explainsAbsence } = this.#options;
    const focused = this.root.querySelector(":focus")?.textContent;
    const scrollPx = this.root.querySelector(".sheet")?.scrollLeft ?? 0;
    const heading = title && element("h2", {}, title);
    const notes = explainsAbsence ? table.notes.map((note) => element("p", {}, note)) : [];
    if (!table.total) return fill(this.root, notes.length > 0 && heading, ...notes);
    const columns = table.columns.filter((column) => this.#isShown(column, table));
    const hasLinks = table.columns.some(({ name }) => name === "file");
    const headings = columns.map((column) => this.#heading(column));
    const body = table.rows.map((row) =>
      element("tr", {}, hasLinks && this.#link(row), ...columns.map((c) => cell(c, row[c.name]))),
    );
    const head = element("thead", {}, element("tr", {}, hasLinks && element("td"), ...headings));
    fill(
      this.root,
      element("header", {}, heading, this.#caption(table)),
      ...notes,
      element(
        "div",
        { className: "sheet" },
        element("table", {}, head, element("tbody", {}, ...body)),
      ),
    );
    const again = [...this.root.querySelectorAll("button")].find((b) => b.textContent === focused);
    again?.focus({ preventScroll: true });
    const sheet = this.root.querySelector(".sheet");
    if (sheet) sheet.scrollLeft = scrollPx;
  }

  /** @param {Column} column @param {TableReply} table */
  #isShown({ name }, { empty }) {
    const { hidden, view } = this.#options;
    if (name === "event_id" || hidden?.includes(name)) return false;
    const { run } = this.#context;
    if (name === "file" && view !== "summary") return run.traces.length > 1 && !ranksSuffice(run);
    return !empty.includes(name);
  }

  /** @param {TableReply} table */
  #caption({ rows, total, pending, errors }) {
    const { view, pageRows } = this.#options;
    const turn = (/** @type {string} */ text, /** @type {number} */ offset) => {
      const onclick = () => {
        this.#offset = offset;
        this.load();
      };
      return element("button", { onclick, disabled: offset < 0 || offset >= total }, text);
    };
    const isPaged = total > rows.length;
    const last = formatCount(this.#offset + rows.length);
    const href = routeUrl("table", {
      view,
      run: this.#context.run.name,
      ...this.#order,
      format: "csv",
    });
    return element(
      "p",
      { className: "caption" },
      element(
        "span",
        {},
        isPaged && `${formatCount(this.#offset + 1)}–${last} of `,
        formatCount(total, "row"),
      ),
      isPaged && turn("Previous", this.#offset - pageRows),
      isPaged && turn("Next", this.#offset + pageRows),
      element(
        "a",
        { href, download: `${view}.csv` },
        `Download CSV${pending || errors.length ? " (partial)" : ""}`,
      ),
    );
  }

  /** @param {Column} column */
  #heading({ name, unit, meaning }) {
    const direction = this.#order.descending ? "descending" : "ascending";
    const ariaSort = this.#order.sort === name ? direction : null;
    const onclick = () => {
      const descending = ariaSort ? ariaSort === "ascending" : unit !== null;
      this.#order = { sort: name, descending: Number(descending) };
      this.#offset = 0;
      this.load();
    };
    const text = HEADINGS[name] ?? sentenceCase(name.replace(/_(us|pct|gbps)$/, ""));
    const button = element("button", { title: meaning, onclick }, text);
    return element("th", { className: unit ? "number" : "", ariaSort }, button);
  }

  /** @param {TableRow} row */
  #link(row) {
    const onclick = () => this.#context.open(row);
    const link = element(
      "button",
      { className: "link", title: "On the timeline", onclick },
      "Show",
    );
    return element("td", {}, link);
  }
}

/** @param {Column} column @param {Cell} value */
function cell({ name, unit }, value) {
  if (Array.isArray(value)) {
    if (typeof value[0] !== "string") return element("td", {}, value.join(", "));
    return element("td", { className: "prose" }, ...value.map((v) => element("p", {}, `${v}`)));
  }
  if (typeof value === "number" && unit) {
    const title = unit === "count" ? "" : `${value} ${unit}`;
    return element("td", { className: "number", title }, formatValue(value, unit));
  }
  const text =
    typeof value === "boolean" ? (value ? "yes" : "no") : `${value ?? BLANKS[name] ?? ""}`;
  return element("td", { className: text.length > 40 ? "prose" : "" }, text);
}
