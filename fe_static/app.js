// Keeps the list of runs current, and shows the chosen view of the chosen trace.

import { get, messageOf, sleep } from "./api.js";
import { element, fill, message } from "./dom.js";
import { followReloadButton, followUrl, isOnScreen, readUrlState, writeUrlState } from "./host.js";
import { Toolbar } from "./toolbar.js";
import { TraceView } from "./trace.js";
import { PAGES, Page } from "./views/page.js";

/** @import {Place, Run, RunsReply} from "./types.js" */

/**
 * @typedef {object} View
 * @property {HTMLElement} root
 * @property {() => void} close
 * @property {(run: Run, isForced: boolean) => void} [update]
 */

const POLL_MS = 2000;
const TIMELINE = "timeline";
const VIEWS = [TIMELINE, ...Object.keys(PAGES)];

export class App {
  #toolbar = new Toolbar(
    (traceId) => this.#choose(traceId, this.#viewName),
    (viewName) => this.#choose(this.#traceId, viewName),
  );
  #notices = element("div", { className: "notices", role: "status" });
  #main = element("main");
  root = element("div", { className: "app" }, this.#toolbar.root, this.#notices, this.#main);

  /** @type {RunsReply | null} */
  #known = null;
  #traceId = readUrlState("trace");
  #viewName = readUrlState("view") ?? TIMELINE;
  /** @type {View | null} */
  #view = null;
  #viewKey = "";
  /** Where the next timeline opens. @type {Place | null} */
  #place = null;
  /** Kept, so that the way back from the timeline leads to the same row. */
  #lastPage = /** @type {{key: string, page: Page} | null} */ (null);

  constructor() {
    followReloadButton(() => this.#refresh(true));
    followUrl(() => {
      this.#traceId = readUrlState("trace");
      this.#viewName = readUrlState("view") ?? TIMELINE;
      this.#viewKey = ""; // the window may be all that differs
      this.#show();
    });
    this.#poll();
  }

  async #poll() {
    for (;;) {
      const isDue = isOnScreen() || !this.#known;
      if (isDue) await this.#refresh();
      await sleep(isDue && !this.#known?.scanning ? POLL_MS : POLL_MS / 4);
    }
  }

  async #refresh(isForced = false) {
    try {
      this.#known = /** @type {RunsReply} */ (await get("runs", {}));
    } catch (error) {
      this.#showNotices([`${messageOf(error)} Trying again.`]);
      return;
    }
    this.#showNotices(this.#known.notices);
    this.#show(isForced);
  }

  /** @param {string[]} notices */
  #showNotices(notices) {
    if (this.#notices.textContent === notices.join("")) return;
    fill(this.#notices, ...notices.map((notice) => element("p", {}, notice)));
  }

  /** @param {string | null} traceId @param {string} viewName */
  #choose(traceId, viewName) {
    if (traceId !== this.#traceId) writeUrlState({ window: null });
    this.#traceId = traceId;
    this.#viewName = viewName;
    writeUrlState({ trace: traceId, view: viewName === TIMELINE ? null : viewName });
    this.#show();
  }

  /** @param {Place} place */
  #goTo(place) {
    writeUrlState({ window: null });
    this.#place = place;
    this.#choose(place.traceId, TIMELINE);
    this.#place = null;
  }

  #show(isForced = false) {
    if (!this.#known) return;
    const { runs, scanning, logdirs } = this.#known;
    const run = runs.find((each) => each.traces.some(({ id }) => id === this.#traceId));
    const trace = run?.traces.find(({ id }) => id === this.#traceId);
    const viewName = VIEWS.includes(this.#viewName) ? this.#viewName : TIMELINE;
    if (runs.length && !this.#traceId) {
      this.#choose(runs[0].traces[0].id, viewName);
      return;
    }
    this.#toolbar.update(runs, run, trace, VIEWS, viewName);
    if (!run || !trace) {
      const state = scanning ? "scanning" : runs.length ? "gone" : "empty";
      this.#mount(state, () => ({ root: explainAbsence(state, logdirs), close() {} }));
    } else if (viewName === TIMELINE) {
      this.#mount(`${trace.id} ${trace.version}`, () => new TraceView(trace, this.#place));
    } else {
      const key = `${viewName} ${run.name}`;
      if (this.#lastPage?.key !== key) {
        this.#lastPage = { key, page: new Page(viewName, run, (place) => this.#goTo(place)) };
      }
      const { page } = this.#lastPage;
      this.#mount(key, () => page);
    }
    if (run) this.#view?.update?.(run, isForced);
  }

  /** @param {string} key what is shown; the same key leaves it alone @param {() => View} create */
  #mount(key, create) {
    if (key === this.#viewKey) return;
    this.#view?.close();
    this.#viewKey = key;
    this.#view = create();
    fill(this.#main, this.#view.root);
  }
}

/** @param {"scanning" | "gone" | "empty"} state @param {string[]} logdirs */
function explainAbsence(state, logdirs) {
  if (state === "scanning") return message("Looking for traces…");
  if (state === "gone") {
    const advice =
      "It was moved or deleted, or the link is for another logdir. Choose a run above.";
    return message("This trace is not in the logdir", element("p", {}, advice));
  }
  const folder = JSON.stringify(`${logdirs[0] ?? "runs"}/my-run`);
  const example = `with torch.profiler.profile(
    on_trace_ready=torch.profiler.tensorboard_trace_handler(${folder}),
):
    train_step()`;
  return message(
    "No traces yet",
    element("p", {}, `There is no PyTorch trace in ${logdirs.join(" or ") || "the logdir"}.`),
    element("p", {}, "Record one, and it will show here by itself:"),
    element("pre", {}, example),
  );
}
