// A page of charts and tables about a run. It fills in as the run's traces are indexed.

import { get, messageOf } from "../api.js";
import { element, fill } from "../dom.js";
import { formatCount } from "../format.js";
import { bandwidthChart } from "./bandwidth.js";
import { overlapBars, stepsChart, stragglerBars } from "./bars.js";
import { TableSection } from "./table.js";

/** @import {Parameters} from "../api.js" */
/** @import {Place, Run, TableReply, TableRow} from "../types.js" */
/** @import {TableOptions} from "./table.js" */

/**
 * @typedef {object} Context
 * @property {Run} run
 * @property {(view: string, parameters?: Parameters) => Promise<TableReply | null>} table
 *   null on failure
 * @property {(row: TableRow) => void} open shows the row's place on the timeline
 *
 * @typedef {(context: Context) => Promise<Node[]>} Chart
 */

/**
 * `lead` is the view whose notes head the page.
 * @type {Record<string, {lead: string, sections: (TableOptions | Chart)[]}>}
 */
export const PAGES = {
  overlap: {
    lead: "overlap",
    sections: [
      overlapBars,
      stepsChart,
      { view: "exposed", title: "Longest exposed communication", pageRows: 10 },
      { view: "overlap", title: "Each device", hidden: ["start_us"] },
      { view: "overlap-steps", title: "Each step", hidden: ["start_us"], explainsAbsence: true },
    ],
  },
  collectives: {
    lead: "collective-groups",
    sections: [
      bandwidthChart,
      { view: "collective-groups", title: "By type, group and size", hidden: ["file"] },
      { view: "collectives", title: "Each call", hidden: ["name", "seq", "dtype", "caveat"] },
      { view: "nccl-tests", title: "nccl-tests", pageRows: 10, explainsAbsence: true },
    ],
  },
  stragglers: {
    lead: "stragglers",
    sections: [stragglerBars, { view: "stragglers", title: "Each rank" }],
  },
  summary: { lead: "summary", sections: [{ view: "summary", pageRows: 100 }] },
};

export class Page {
  root = element("div", { className: "page" });
  #notes = element("div", { className: "notes", role: "status" });
  #closed = new AbortController();
  #lead;
  #context;
  #sections;
  #tracesShown = "";
  #isLoading = false;
  #scrollPx = 0;

  /** @param {string} name @param {Run} run @param {(place: Place) => void} onOpen */
  constructor(name, run, onOpen) {
    this.#lead = PAGES[name].lead;
    /** @type {Context} */
    const context = {
      run,
      table: (view, parameters) => this.#table(view, parameters),
      open: (row) => {
        const trace = context.run.traces.find(({ file }) => file === row.file);
        if (trace) onOpen({ traceId: trace.id, ...placeOf(row) });
      },
    };
    this.#context = context;
    this.#sections = PAGES[name].sections.map((section) => {
      if (typeof section !== "function") return new TableSection(section, context);
      const root = element("section");
      return { root, load: async () => fill(root, ...(await section(context))) };
    });
    fill(this.root, this.#notes, ...this.#sections.map(({ root }) => root));
  }

  /** The next `update` opens it again, as it was left. */
  close() {
    this.#scrollPx = this.root.scrollTop;
    this.#tracesShown = ""; // an nccl-tests log may come meanwhile
    this.#closed.abort();
  }

  /** @param {Run} run @param {boolean} isForced by TensorBoard's reload button */
  async update(run, isForced) {
    this.#context.run = run;
    if (this.#closed.signal.aborted) {
      this.#closed = new AbortController();
      this.root.scrollTop = this.#scrollPx;
    }
    if (isForced) this.#tracesShown = "";
    const traces = run.traces.map(({ version, state }) => version + state).join();
    if (this.#isLoading || traces === this.#tracesShown) return;
    this.#tracesShown = traces;
    this.#isLoading = true;
    this.root.ariaBusy = "true";
    const lead = await this.#table(this.#lead, { limit: 0 });
    if (lead) {
      this.#showNotes(lead);
      for (const section of this.#sections) await section.load();
    }
    this.#isLoading = false;
    this.root.ariaBusy = "false";
  }

  /** @param {TableReply} lead */
  #showNotes({ pending, notes, errors }) {
    // Of no trace at all, the view would say that there is no communication.
    const isAnyRead = pending + errors.length < this.#context.run.traces.length;
    fill(
      this.#notes,
      pending > 0 && element("p", {}, `Still indexing ${formatCount(pending, "trace")}.`),
      ...(isAnyRead ? notes : []).map((note) => element("p", {}, note)),
      ...errors.map((error) => element("p", { className: "error" }, `Left out: ${error}`)),
    );
  }

  /**
   * @param {string} view @param {Parameters} [parameters]
   * @returns {Promise<TableReply | null>}
   */
  async #table(view, parameters) {
    const { signal } = this.#closed;
    try {
      return await get("table", { view, run: this.#context.run.name, ...parameters }, signal);
    } catch (error) {
      this.#tracesShown = ""; // so that the next poll tries again
      if (!signal.aborted)
        fill(this.#notes, element("p", { className: "error" }, messageOf(error)));
      return null;
    }
  }
}

/** @param {TableRow} row @returns {Omit<Place, "traceId">} */
function placeOf(row) {
  const lengthUs = row.span_us ?? row.exposed_us;
  const place = { eventId: row.event_id ?? undefined, device: row.device };
  if (typeof row.start_us !== "number" || !lengthUs) return place;
  return {
    ...place,
    span: { startNs: 1000 * row.start_us, endNs: 1000 * (row.start_us + lengthUs) },
  };
}
