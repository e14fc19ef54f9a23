// Keeps the list of runs current, and shows the chosen view of the chosen trace.

import { get, messageOf, sleep } from "../base/api.js";
import { element, fill, message, setLines } from "../base/dom.js";
import { sentenceCase } from "../base/format.js";
import { followReloadButton, isOnScreen, readUrlState, writeUrlState } from "../base/host.js";
import { followNavigation, navigate, TIMELINE } from "../base/navigation.js";
import { Page } from "../pages/page.js";
import { firstView, PAGES, SCOPED_VIEWS } from "../pages/registry.js";
import { Activity } from "./activity.js";
import { Tabs } from "./tabs.js";
import { Toolbar } from "./toolbar.js";
import { TraceView } from "./trace.js";

/** @import {Run, RunsReply, TimelineTarget, TraceEntry} from "../base/types.js" */

/**
 * @typedef {object} View
 * @property {HTMLElement} root
 * @property {() => void} close
 * @property {boolean} [followsIndexing] so it does not need the list of runs for that
 * @property {(run: Run, isForced: boolean, runs: Run[]) => void} [update]
 */

const POLL_MS = 2000;
const QUICK_POLL_MS = 250;

export class App {
  #toolbar = new Toolbar();
  #tabs = new Tabs();
  #notices = element("div", { className: "notices", role: "status" });
  #main = element("main");
  #activity = new Activity();
  root = element(
    "div",
    { className: "app" },
    this.#toolbar.root,
    this.#tabs.root,
    this.#notices,
    this.#main,
    this.#activity.root,
  );

  /** @type {RunsReply | null} */
  #known = null;
  /** @type {View | null} */
  #view = null;
  #viewKey = "";
  /** Kept so that going back from the timeline restores the page as the user left it. */
  #lastPage = /** @type {{key: string, page: Page} | null} */ (null);

  /** @param {Promise<RunsReply>} firstRuns a request that is already under way */
  constructor(firstRuns) {
    followReloadButton(() => this.#refresh(true));
    followNavigation((place) => {
      this.#viewKey = ""; // the timeline's window may be all that differs
      this.#show(false, place);
    });
    this.#poll(firstRuns);
  }

  /** @param {Promise<RunsReply>} firstRuns */
  async #poll(firstRuns) {
    await this.#refresh(false, firstRuns);
    for (let waitedMs = 0; ; ) {
      await sleep(QUICK_POLL_MS);
      waitedMs += QUICK_POLL_MS;
      const isDue = waitedMs >= POLL_MS || this.#isAwaiting();
      if (!isDue || (this.#known && !isOnScreen())) continue;
      await this.#refresh();
      waitedMs = 0;
    }
  }

  /** Whether the view is waiting for the logdir scan or for its trace's index. */
  #isAwaiting() {
    const { trace } = locate(this.#known?.runs ?? []);
    const isUnready = trace?.state === "indexing" || trace?.state === "unindexed";
    return this.#known?.scanning || (isUnready && !this.#view?.followsIndexing);
  }

  async #refresh(isForced = false, request = get("runs", {})) {
    try {
      this.#known = /** @type {RunsReply} */ (await request);
    } catch (error) {
      setLines(this.#notices, [`${messageOf(error)} Trying again.`]);
      return;
    }
    setLines(this.#notices, this.#known.notices);
    this.#show(isForced);
  }

  /** @param {boolean} isForced @param {TimelineTarget | null} [place] where the timeline opens */
  #show(isForced, place = null) {
    if (!this.#known) return;
    const { runs, scanning, logdirs } = this.#known;
    const { run, trace } = locate(runs);
    const named = readUrlState("view") ?? "";
    const view = named === TIMELINE || Object.hasOwn(PAGES, named) ? named : firstView(run);
    if (run && isOnScreen()) writeUrlState({ run: run.name, trace: trace?.id ?? null });
    this.#activity.run = run;
    this.#toolbar.update(runs, run, trace, view);
    this.#tabs.update(run, trace, view, isForced);
    if (!run) {
      const state = scanning ? "scanning" : runs.length ? "gone" : "empty";
      this.#mount(state, () => ({ root: explainAbsence(state, logdirs), close() {} }));
    } else if (view !== TIMELINE && (trace || PAGES[view].needsNoTrace)) {
      this.#showPage(view, run, trace);
    } else if (trace) {
      const scoped = () => SCOPED_VIEWS.filter((each) => this.#tabs.hasData(each));
      this.#mount(`${trace.id} ${trace.version}`, () => new TraceView(trace, place, run, scoped));
    } else {
      this.#mount(run.name, () => ({ root: explainNoTrace(run), close() {} }));
    }
    if (run) this.#view?.update?.(run, isForced, runs);
  }

  /** @param {string} view @param {Run} run @param {TraceEntry | undefined} trace */
  #showPage(view, run, trace) {
    const key = Page.keyOf(view, PAGES[view], run, trace);
    if (this.#lastPage?.key !== key) {
      this.#lastPage = { key, page: new Page(PAGES[view], run, trace, this.#lastPage?.page) };
    }
    const { page } = this.#lastPage;
    this.#mount(key, () => page);
  }

  /** @param {string} key identifies the view; the same key keeps it @param {() => View} create */
  #mount(key, create) {
    if (key === this.#viewKey) return;
    this.#view?.close();
    this.#viewKey = key;
    this.#view = create();
    fill(this.#main, this.#view.root);
  }
}

/** The run and trace that the URL names; if it names none, the first. @param {Run[]} runs */
function locate(runs) {
  const [name, id] = [readUrlState("run"), readUrlState("trace")];
  const named = runs.find((each) =>
    id ? each.traces.some((trace) => trace.id === id) : each.name === name,
  );
  const run = id || name ? named : (runs.find(({ traces }) => traces.length) ?? runs[0]);
  return { run, trace: run?.traces.find((trace) => !id || trace.id === id) };
}

/** @param {Run} run */
function explainNoTrace(run) {
  const view = firstView(run);
  return message(
    "This run has no profiler trace",
    element(
      "p",
      {},
      `This view needs a profiler trace. ${sentenceCase(view)} shows what ${run.name} holds.`,
    ),
    element("button", { onclick: () => navigate({ view }) }, `Go to ${sentenceCase(view)}`),
  );
}

/** @param {"scanning" | "gone" | "empty"} state @param {string[]} logdirs */
function explainAbsence(state, logdirs) {
  if (state === "scanning") return message("Looking for traces…");
  if (state === "gone") {
    const advice =
      "It was moved or deleted, or the link is for another logdir. Choose a run above.";
    const what = readUrlState("trace") ? "trace" : "run";
    return message(`This ${what} is not in the logdir`, element("p", {}, advice));
  }
  const local = logdirs.find((logdir) => !logdir.includes("://")); // PyTorch cannot write to a URL
  const advice =
    local || !logdirs.length
      ? "Record a trace like this, and it will appear here:"
      : "Record a trace like this and copy its folder to the logdir. It will then appear here:";
  const folder = JSON.stringify(`${local ?? "runs"}/my-run`);
  const example = `with torch.profiler.profile(
    on_trace_ready=torch.profiler.tensorboard_trace_handler(${folder}),
):
    train_step()`;
  return message(
    "No traces yet",
    element("p", {}, `There is no PyTorch trace in ${logdirs.join(" or ") || "the logdir"}.`),
    element("p", {}, advice),
    element("pre", { className: "example" }, example),
  );
}
