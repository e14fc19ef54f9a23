// The Diff page: a step of one run, rank or step beside that of another.

import { element } from "../base/dom.js";
import { formatChange, formatValue, sentenceCase, shortName } from "../base/format.js";
import { readUrlState } from "../base/host.js";
import { navigate, showOnTimeline } from "../base/navigation.js";
import { STATES } from "../base/palette.js";
import { workerLabel } from "../base/workers.js";
import { barLine } from "../charts/bars.js";
import { captioned, legend } from "../charts/layout.js";
import { Dropdown, dropdown } from "../widgets/dropdown.js";
import { classOf } from "./roofline/classes.js";
import { SCOPE_KEYS, stepChoices } from "./scope.js";

/** @import {Parameters} from "../base/api.js" */
/** @import {Chart, Context, TableRow} from "../base/types.js" */
/** @import {PageSpec} from "./page.js" */

const KEYS = ["baseline_run", "baseline_trace", "baseline_step", "baseline_marker"];
/** The keys that say what is compared with the baseline. */
const CURRENT_KEYS = ["run", "trace", ...SCOPE_KEYS];
const MAX_BARS = 10;
const FASTER = { name: "Less time than the baseline", css: STATES[0].css };
const SLOWER = { name: "More time", css: "#e58a84" };

const HEADLINE = ["baseline_step_us", "current_step_us", "step_delta_us", "step_delta_pct"];

const TABLE = {
  names: { name: "kernel" },
  headings: { delta_us: "Change", delta_pct: "Relative", time: "Self time on" },
  hidden: ["start_us", "in_baseline", "kind"],
  open,
};

/** @type {PageSpec} */
export const DIFF = {
  notesView: "diff-breakdown",
  isPerTrace: true,
  isScoped: true,
  urlKeys: KEYS,
  filterKeys: { baseline_step: "baseline step", baseline_marker: "baseline step marker" },
  controls,
  resume,
  sections: [
    changes("Change in the step's breakdown", "The parts add up to the step.", "diff-breakdown"),
    changes("Change in GPU time by class", "The work that a step launched.", "diff-classes"),
    changes("Largest changes in operators", "Self time.", "diff-operators", { limit: MAX_BARS }),
    { ...TABLE, view: "diff-operators", title: "Operators", names: { name: "operator" } },
    { ...TABLE, view: "diff-kernels", title: "Kernels", hidden: [...TABLE.hidden, "time"] },
    { ...TABLE, view: "diff-breakdown", title: "Step breakdown", hidden: HEADLINE },
  ],
};

/** The baseline in the URL; else another rank, a similarly named run, or the trace itself. @param {Context} context */
function findBaseline({ run, runs, trace }) {
  const [name, id] = KEYS.map(readUrlState);
  const named = runs.find((each) => each.name === name && each.traces.length);
  const commonPrefixLength = (/** @type {string} */ other) =>
    `${other}\0`.split("").findIndex((letter, at) => letter !== run.name[at]);
  const others = runs.filter((each) => each.name !== run.name && each.traces.length);
  const [nearest] = others.sort((a, b) => commonPrefixLength(b.name) - commonPrefixLength(a.name));
  const chosen = named ?? (run.traces.length > 1 ? run : (nearest ?? run));
  const rest = chosen.traces.filter((each) => each.id !== trace?.id);
  const usual = rest.find(({ rank }) => rank === trace?.rank) ?? rest[0] ?? chosen.traces[0];
  return { run: chosen, trace: chosen.traces.find((each) => each.id === id) ?? usual };
}

/** @param {Context} context */
function controls(context) {
  const { run, trace } = findBaseline(context);
  const [step, marker] = ["baseline_step", "baseline_marker"].map(readUrlState);
  const state = { baseline_run: run.name, baseline_trace: trace.id };
  Object.assign(context.parameters, state, step && { baseline_step: step });
  if (marker) context.parameters.baseline_step_marker = marker;

  const runOptions = context.runs
    .filter(({ traces }) => traces.length)
    .map(({ name }) => [name, name]);
  const runs = dropdown("Baseline run", runOptions, run.name, (name) =>
    navigate({
      baseline_run: name,
      baseline_trace: null,
      baseline_step: null,
      baseline_marker: null,
    }),
  );
  const hasSpans = run.traces.some(({ span }) => span > 1);
  const workerOptions = run.traces.map((each) => [
    each.id,
    workerLabel(each) + (hasSpans ? `, span ${each.span}` : ""),
  ]);
  const workers = dropdown("Baseline worker", workerOptions, trace.id, (id) =>
    navigate({ ...state, baseline_trace: id }),
  );
  const steps = new Dropdown("Baseline scope", (n) =>
    navigate({ ...state, baseline_step: n || null }),
  );
  const showSteps = (/** @type {string[][]} */ choices) => {
    const isUnlisted = step && !choices.some(([value]) => value === step);
    const unlisted = isUnlisted ? [[step, `Step ${step}`]] : [];
    steps.update([["", "Whole trace"], ...choices, ...unlisted], step ?? "");
  };
  showSteps([]);
  const loadSteps = async () => {
    const of = { run: run.name, trace: trace.id };
    const step_marker = marker || context.parameters.step_marker;
    const marked = step_marker ? await stepChoices(context, { ...of, step_marker }) : [];
    // As in the view, a baseline that lacks the other side's marker has its own steps.
    showSteps(marked.length || marker ? marked : await stepChoices(context, of));
  };
  steps.select.onpointerenter = steps.select.onfocus = loadSteps; // it may have been indexed since
  loadSteps();
  const markerBox = element("input", {
    type: "search",
    ariaLabel: "Baseline marker",
    placeholder: `${context.parameters.step_marker ?? "ProfilerStep#"}`,
    title: "In the baseline, treat each event whose name contains this text as one step.",
    value: marker ?? "",
    onchange: () =>
      navigate({ ...state, baseline_marker: markerBox.value || null, baseline_step: null }),
  });
  const markers = element("label", { className: "choice" }, "Baseline marker", markerBox);
  return element("div", { className: "controls" }, runs, workers, steps.root, markers);
}

/**
 * Showing an event of the baseline makes that the chosen trace, so both sides are noted in the URL.
 * @param {TableRow} row @param {Context} context
 */
function open(row, context) {
  if (!row.in_baseline) return context.open(row);
  const { run, trace } = findBaseline(context);
  const current = CURRENT_KEYS.map((key) => [key, readUrlState(key) ?? ""]);
  showOnTimeline({ traceId: trace.id, eventId: row.event_id }, run.name, {
    baseline_run: run.name,
    baseline_trace: trace.id,
    diff_current: `${new URLSearchParams(current)}`,
  });
}

/** Goes back to the trace that was compared before `open` left for the baseline. */
function resume() {
  const current = new URLSearchParams(readUrlState("diff_current") ?? "");
  if (!current.size) return {};
  const restored = CURRENT_KEYS.map((key) => [key, current.get(key) || null]);
  return { ...Object.fromEntries(restored), diff_current: null };
}

/**
 * Bars to the left for less time, and to the right for more.
 * @param {string} title @param {string} hint @param {string} view @param {Parameters} [parameters]
 * @returns {Chart}
 */
function changes(title, hint, view, parameters) {
  return async (context) => {
    const rows = (await context.table(view, parameters))?.rows.filter((r) => r.delta_us) ?? [];
    if (!rows.length) return [];
    rows.sort((a, b) => Math.abs(b.delta_us) - Math.abs(a.delta_us));
    const largestUs = Math.abs(rows[0].delta_us);
    const lines = rows.flatMap((row) => {
      const name = row.time
        ? `${shortName(row.name, "operator")} · ${row.time}`
        : (row.class && classOf(row.class).name) || sentenceCase(row.name);
      const isMore = row.delta_us > 0;
      const bar = element("span");
      bar.style[isMore ? "left" : "right"] = "50%";
      bar.style.width = `${(50 * Math.abs(row.delta_us)) / largestUs}%`;
      bar.style.background = (isMore ? SLOWER : FASTER).css;
      const button = { disabled: !row.file, onclick: () => open(row, context) };
      const [before, after] = [row.baseline_us, row.current_us].map((us) => formatValue(us, "us"));
      const change = formatChange(row.delta_us, "us");
      return barLine(name, row.name, [bar], `${change} (${before} → ${after})`, button);
    });
    const chart = element("div", { className: "changes" }, ...lines);
    return [captioned(title, hint), legend([FASTER, SLOWER]), chart];
  };
}
