// One trace: the progress of its indexing, then its timeline or the cause of its failure.

import { getWhenReady, messageOf } from "../base/api.js";
import { element, errorLine, fill, message } from "../base/dom.js";
import { formatBytes } from "../base/format.js";
import { Timeline } from "../timeline/timeline.js";
import { listWarnings } from "../widgets/notes.js";

/** @import {IndexStatus, Run, TimelineTarget, TraceEntry} from "../base/types.js" */
/** @import {TracksAndSteps} from "../timeline/replies.js" */

const WAIT_MS = 500; // the server holds each request this long, unless the index is ready sooner
const POLL_MS = 10;

export class TraceView {
  root = element("div", { className: "trace" });
  #trace;
  #run;
  #place;
  #scopedViews;
  #hasFailed = false;
  #loading = new AbortController();
  /** @type {Timeline | null} */
  #timeline = null;
  #bar = element("progress", { max: 1, ariaLabel: "Indexing" });
  #state = element("p");

  /**
   * @param {TraceEntry} trace @param {TimelineTarget | null} place where to open @param {Run} run
   * @param {() => string[]} scopedViews the pages that a selected range can be applied to
   */
  constructor(trace, place, run, scopedViews) {
    this.#scopedViews = scopedViews;
    this.#run = run;
    this.#place = place;
    this.#trace = trace;
    this.#load(false);
  }

  /** While it waits for the index, it asks for the progress itself. */
  get followsIndexing() {
    return !this.#timeline && !this.#hasFailed;
  }

  /** @param {Run} run @param {boolean} isForced by TensorBoard's reload button */
  update(run, isForced) {
    this.#run = run;
    this.#timeline?.update(run, isForced);
    // TensorBoard can reload by itself every few seconds, so a file that failed is not read again.
    if (isForced && this.#hasFailed) this.#load(false);
  }

  close() {
    this.#loading.abort();
    this.#timeline?.close();
    this.#timeline = null;
  }

  /** @param {boolean} isRetry */
  async #load(isRetry) {
    this.close();
    this.#hasFailed = false;
    this.#loading = new AbortController();
    const { signal } = this.#loading;
    const wanted = { trace: this.#trace.id, with_counters: 1, wait_ms: WAIT_MS };
    const parameters = { ...wanted, ...(isRetry && { retry: 1 }) };
    const onWait = this.#showProgress.bind(this);
    if (this.#trace.state === "indexing" && !this.root.hasChildNodes()) onWait(this.#trace);
    try {
      this.#showTimeline(await getWhenReady("tracks", parameters, signal, onWait, POLL_MS));
    } catch (error) {
      if (!signal.aborted) this.#showFailure(messageOf(error));
    }
  }

  /** @param {IndexStatus} status */
  #showProgress({ state, progress }) {
    this.#bar.value = progress;
    this.#state.textContent =
      state === "unindexed"
        ? "This trace is waiting for other traces to be indexed."
        : `${Math.floor(100 * progress)}% of ${formatBytes(this.#trace.size_bytes)}. ` +
          "Indexing is needed only once. Next time, the trace will open immediately.";
    if (this.root.contains(this.#bar)) return;
    fill(this.root, message(`Indexing ${this.#trace.file}`, this.#bar, this.#state));
  }

  /** @param {string} cause */
  #showFailure(cause) {
    this.#hasFailed = true;

    const retry = element("button", { onclick: () => this.#load(true) }, "Try again");
    fill(this.root, message("This trace could not be opened", errorLine(cause, "alert"), retry));
  }

  /** @param {TracksAndSteps} reply */
  #showTimeline(reply) {
    const onStale = () => this.#load(false);
    this.#timeline = new Timeline(this.#run, this.#trace, reply, this.#scopedViews, onStale);
    fill(this.root, reply.warnings.length > 0 && listWarnings(reply.warnings), this.#timeline.root);
    if (this.#place) this.#timeline.cursor.goTo(this.#place);
    this.#place = null;
  }
}
