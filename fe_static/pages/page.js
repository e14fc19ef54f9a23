// A page of charts and tables about a run or one trace. It fills in as traces are indexed.

import { BadRequest, get, isAbort, messageOf } from "../base/api.js";
import { element, errorLine, fill } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { readUrlState } from "../base/host.js";
import { showOnTimeline } from "../base/navigation.js";
import { isJobOfItsOwn } from "../base/workers.js";
import { noteLine } from "../widgets/notes.js";
import { TableSection } from "../widgets/table.js";
import { rangeFigures } from "./range.js";
import { explainBadRequest, SCOPE_KEYS, ScopeBar, scopeParameters } from "./scope.js";

/** @import {Parameters} from "../base/api.js" */
/** @import {Chart, Context, Note, Run, TableReply, TableRow, TimelineTarget, TraceEntry} from "../base/types.js" */
/** @import {TableOptions} from "../widgets/table.js" */
/** @import {RangeRule} from "./range.js" */

/** @typedef {[view: string, parameters?: Parameters]} TableRequest */

/**
 * @typedef {object} PageSpec
 * @property {string} notesView the view whose notes are shown at the top of the page
 * @property {(TableOptions | Chart)[]} sections
 * @property {(context: Context) => TableRequest[]} [firstTables] what its first sections will ask
 *   for. These are sent at once, and the first of them also gives the notes.
 * @property {boolean} [isPerTrace] about the chosen trace, and not the whole run
 * @property {boolean} [isPerJob] about the chosen trace alone, if the run's others are other jobs
 * @property {boolean} [isScoped] can be narrowed to a step or a range
 * @property {RangeRule} [rangeRule] how its figures for a range differ from the timeline's
 * @property {boolean} [needsNoTrace] has something to show for a run without traces
 * @property {string[]} [urlKeys] when one of them changes, the page is rebuilt
 * @property {Record<string, string>} [filterKeys] URL keys that filter the page, with their names for the user
 * @property {(context: Context) => Node | Promise<Node | null>} [controls] above the notes; may
 *   add `parameters`
 * @property {() => Record<string, string | null>} [resume] changes to the URL when its tab is chosen
 * @property {string[]} [styles] style sheets, by their path in fe_static
 */

const MAX_ERRORS_SHOWN = 3;
/** @type {Note} */
const OWN_JOB = {
  code: "own_job",
  severity: "info",
  text: "This run holds unrelated jobs, so this page is of the chosen worker alone.",
};

export class Page {
  root = element("div", { className: "page" });
  #controls = element("div", { className: "controls" });
  #notes = element("div", { className: "notes", role: "status" });
  #closed = new AbortController();
  #spec;
  #context;
  #scopeBar;
  #sections;
  #ownControls = element("div");
  /** @type {Promise<void> | null} */
  #controlsMade = null;
  #tracesShown = "";
  /** The replies to `firstTables`, by query, while the page loads. @type {Map<string, Promise<TableReply>>} */
  #sentAhead = new Map();
  #isLoading = false;
  #scrollPx = 0;
  /** The name of the control that had the focus when the page was closed. */
  #focused = "";
  /** @type {Page | null} */
  #before;

  /**
   * A key that is equal for two pages that show the same content.
   * @param {string} name @param {PageSpec} spec @param {Run} run @param {TraceEntry} [trace]
   */
  static keyOf(name, { isPerTrace, isScoped, urlKeys = [] }, run, trace) {
    const state = [...(isScoped ? SCOPE_KEYS : []), ...urlKeys].map(readUrlState);
    return JSON.stringify([name, run.name, isPerTrace && trace?.id, state]);
  }

  /**
   * @param {PageSpec} spec @param {Run} run @param {TraceEntry | undefined} trace
   * @param {Page} [before] the previous page; if it is of the same kind, scroll and focus carry over
   */
  constructor(spec, run, trace, before) {
    this.#spec = spec;
    const isSame = before && before.#spec === spec && before.#context.run.name === run.name;
    this.#before = isSame ? before : null;
    /** @type {Context} */
    const context = {
      run,
      runs: [run],
      trace,
      parameters: {
        run: run.name,
        ...(spec.isPerTrace && trace && { trace: trace.id }),
        ...(spec.isScoped && scopeParameters()),
      },
      table: (view, parameters, signal) => this.#table(view, parameters, signal),
      get: (route, parameters, signal) => this.#get(route, parameters, signal),
      open: (row) => {
        const shown = context.run.traces.find(({ file }) => file === row.file) ?? trace;
        if (shown) showOnTimeline({ traceId: shown.id, ...placeOf(row) });
      },
    };
    this.#context = context;
    this.#scopeBar = spec.isScoped ? new ScopeBar(context) : null;
    const ofRange = spec.isScoped ? [rangeFigures(spec.rangeRule)] : [];
    this.#sections = [...ofRange, ...spec.sections].map((section) => {
      if (typeof section !== "function")
        return new TableSection({ ...section, isInUrl: true }, context);
      const root = element("section");
      return { root, load: async () => fill(root, ...(await section(context))) };
    });
    fill(this.root, this.#controls, this.#notes, ...this.#sections.map(({ root }) => root));
  }

  /** The next `update` opens it again, as it was left. */
  close() {
    this.#scrollPx = this.root.scrollTop;
    this.#focused = this.root.querySelector(".choice :focus")?.ariaLabel ?? "";
    this.#tracesShown = ""; // an nccl-tests log may be added while the page is closed
    this.#closed.abort();
  }

  /** @param {Run} run @param {boolean} isForced by TensorBoard's reload button @param {Run[]} runs */
  async update(run, isForced, runs) {
    const context = this.#context;
    const trace = run.traces.find(({ id }) => id === context.trace?.id);
    Object.assign(context, { run, runs, trace });
    if (this.#closed.signal.aborted) {
      this.#closed = new AbortController();
      this.root.scrollTop = this.#scrollPx;
    }
    if (isForced) this.#tracesShown = "";
    const isStale = isForced && !this.#ownControls.contains(document.activeElement);
    if (!this.#controlsMade || isStale) this.#controlsMade = this.#makeControls();
    const bar = this.#notes.querySelector("progress.of-trace");
    if (bar instanceof HTMLProgressElement && trace) bar.value = trace.progress;
    const baseline = runs.find(({ name }) => name === context.parameters.baseline_run);
    const states = [...run.traces, ...(baseline?.traces ?? [])].map((t) => t.version + t.state);
    if (this.#isLoading || `${run.name} ${states}` === this.#tracesShown) return;
    this.#tracesShown = `${run.name} ${states}`;
    this.#isLoading = true;
    this.root.ariaBusy = "true";
    const closed = this.#closed.signal;
    try {
      await this.#controlsMade;
      this.#takeFocus();
      await this.#load();
      this.#takeFocus(); // some controls come with the sections
      if (this.#before) this.root.scrollTop ||= this.#before.#scrollPx;
      this.#before = null;
    } finally {
      this.#sentAhead.clear();
      this.#isLoading = false;
      this.root.ariaBusy = "false";
    }
    const wasReopened = closed.aborted && !this.#closed.signal.aborted;
    if (wasReopened) await this.update(context.run, false, context.runs);
  }

  /** Changing a drop-down rebuilds the page, so give the focus back to its replacement. */
  #takeFocus() {
    const name = this.#before ? this.#before.#focused : "";
    if (!name || document.activeElement !== document.body) return;
    const control = this.root.querySelector(`.choice [aria-label="${name}"]`);
    if (control instanceof HTMLElement) control.focus({ preventScroll: true });
  }

  async #makeControls() {
    const made = await this.#spec.controls?.(this.#context);
    fill(this.#ownControls, made);
    if (this.#controls.hasChildNodes()) return;
    fill(this.#controls, this.#scopeBar?.root, made && this.#ownControls);
  }

  async #load() {
    const { run, trace, parameters } = this.#context;
    const isOwnJob = Boolean(this.#spec.isPerJob && trace && isJobOfItsOwn(run, trace));
    if (this.#spec.isPerJob) parameters.trace = isOwnJob && trace ? trace.id : "";
    const first = this.#spec.firstTables?.(this.#context) ?? [];
    for (const request of first) this.#sendAhead(...request);
    const [view, ofNotes] = first[0] ?? [this.#spec.notesView, { limit: 0 }];
    const [notesView] = await Promise.all([this.#table(view, ofNotes), this.#scopeBar?.load()]);
    if (!notesView) return;
    const { pending, notes, errors } = notesView;
    const traces = parameters.trace ? 1 : run.traces.length;
    // Until one trace is indexed, a view would wrongly say that the run has no such events.
    const isAnyRead = !traces || pending + errors.length < traces;
    const isOfOne = traces === 1 && trace;
    const ofAll =
      pending < traces
        ? `${formatCount(pending)} of ${formatCount(traces, "trace")}`
        : formatCount(pending, "trace");
    const done = isOfOne ? trace.progress : 1 - pending / traces;
    // A busy server may answer from an older state of the run, so load again at the next poll.
    const waiting = this.#context.runs.flatMap((each) => each.traces).filter(isWaiting);
    if (pending > waiting.length) this.#tracesShown = "";
    fill(
      this.#notes,
      pending > 0 && element("p", {}, `Still indexing ${isOfOne ? trace.file : ofAll}.`),
      pending > 0 && element("progress", { value: done, className: isOfOne ? "of-trace" : "" }),
      ...(isAnyRead ? notes : []).map(noteLine),
      isOwnJob && noteLine(OWN_JOB),
      ...listErrors(errors),
    );
    for (const section of this.#sections) {
      if (isAnyRead || this.#spec.needsNoTrace) await section.load();
      else fill(section.root);
    }
  }

  /**
   * @param {string} route @param {Parameters} parameters
   * @param {AbortSignal} [replaced] a later request has taken this one's place
   */
  #get(route, parameters, replaced) {
    const closed = this.#closed.signal;
    return get(route, parameters, replaced ? AbortSignal.any([closed, replaced]) : closed);
  }

  /** @param {string} view @param {Parameters} [parameters] */
  #sendAhead(view, parameters) {
    const query = { view, ...this.#context.parameters, ...parameters };
    const key = JSON.stringify(query);
    if (this.#sentAhead.has(key)) return;
    const reply = this.#get("table", query);
    reply.catch(() => {}); // `#table` reports it
    this.#sentAhead.set(key, reply);
  }

  /**
   * @param {string} view @param {Parameters} [parameters]
   * @param {AbortSignal} [replaced] a later request has taken this one's place
   * @returns {Promise<TableReply | null>}
   */
  async #table(view, parameters, replaced) {
    try {
      const query = { view, ...this.#context.parameters, ...parameters };
      const sent = this.#sentAhead.get(JSON.stringify(query));
      return await (sent ?? this.#get("table", query, replaced));
    } catch (error) {
      if (replaced?.aborted) return null;
      const isBadRequest = error instanceof BadRequest;
      if (!isBadRequest) this.#tracesShown = ""; // so that the next poll tries again
      if (isAbort(error)) return null;
      const cause = errorLine(messageOf(error));
      fill(this.#notes, ...((isBadRequest && explainBadRequest(error, this.#spec)) || [cause]));
      return null;
    }
  }
}

/** @param {TraceEntry} trace */
function isWaiting({ state }) {
  return state === "unindexed" || state === "indexing";
}

/** Only the first few are shown: a full disk can fail a thousand ranks. @param {string[]} errors */
function listErrors(errors) {
  const lines = errors.map((error) => errorLine(`Left out: ${error}`));
  const rest = lines.splice(MAX_ERRORS_SHOWN);
  const summary = element(
    "summary",
    { className: "error" },
    `${formatCount(rest.length)} more left out`,
  );
  return [...lines, rest.length > 0 && element("details", {}, summary, ...rest)];
}

/** @param {TableRow} row @returns {Omit<TimelineTarget, "traceId">} */
function placeOf(row) {
  const lengthUs = row.span_us ?? row.exposed_us;
  const place = { eventId: row.event_id ?? undefined, device: row.device };
  if (typeof row.start_us !== "number" || !lengthUs) return place;
  return {
    ...place,
    span: { startNs: 1000 * row.start_us, endNs: 1000 * (row.start_us + lengthUs) },
  };
}
