// Narrows a page to one step, one phase or a range of time, and lets the user say what a step is.

import { element, fill } from "../base/dom.js";
import { formatDuration, formatExactTime, formatValue, sentenceCase } from "../base/format.js";
import { readUrlState } from "../base/host.js";
import { navigate } from "../base/navigation.js";
import { Dropdown } from "../widgets/dropdown.js";

/** @import {Parameters} from "../base/api.js" */
/** @import {Context, TableRow} from "../base/types.js" */
/** @import {PageSpec} from "./page.js" */

const SCOPE_NAMES = { step: "step", range: "range", phase: "phase", marker: "step marker" };
export const SCOPE_KEYS = Object.keys(SCOPE_NAMES);

/** The range in the URL, in ns. */
function readRange() {
  const found = /^(\d+)-(\d+)$/.exec(readUrlState("range") ?? "");
  return found && { startNs: Number(found[1]), endNs: Number(found[2]) };
}

/** @returns {Parameters} */
export function scopeParameters() {
  const [step, marker, range] = [readUrlState("step"), readUrlState("marker"), readRange()];
  const part = range
    ? { start_us: range.startNs / 1000, end_us: range.endNs / 1000 }
    : { step, phase: readUrlState("phase") };
  const given = Object.entries({ ...part, step_marker: marker }).filter(([, v]) => v !== null);
  return /** @type {Parameters} */ (Object.fromEntries(given));
}

/**
 * Explains a 400 that a filter may have caused, such as a step that the newly chosen worker does
 * not have, and offers to clear the filters.
 * @param {Error} error @param {PageSpec} spec
 * @returns {Node[] | null} null if no filter is set
 */
export function explainBadRequest(error, { isScoped, filterKeys }) {
  const names = Object.entries({ ...(isScoped && SCOPE_NAMES), ...filterKeys });
  const made = names.filter(([key]) => readUrlState(key));
  if (!made.length) return null;
  const what = made.map(([key, name]) => `${name} ${readUrlState(key)}`).join(", ");
  const onclick = () => navigate(Object.fromEntries(made.map(([key]) => [key, null])));
  return [
    element("p", {}, `There is nothing to show for ${what}.`),
    element("p", {}, inWords(error.message)),
    element(
      "p",
      {},
      element("button", { onclick }, made[1] ? "Clear the filters" : "Clear the filter"),
    ),
  ];
}

/** An error names the parameters of the API, which the user of the page never sees. @param {string} message */
function inWords(message) {
  return message
    .replace(/^In the baseline \(see [\w, ]+\):/, "In the baseline,")
    .replace(
      /(?<=^|, )(?:step_marker|step|phase|rank|device|plan|measure)(?= must )/,
      (name, at) => `${at ? "the" : "The"} ${name.replace("_", " ")}`,
    );
}

/**
 * Choices among a trace's steps. None on failure, which the page reports.
 * @param {Context} context @param {Parameters} of
 */
export async function stepChoices(context, of) {
  const rows = await rowsOf(context, "step-list", of);
  return rows.map(({ step, span_us }) => [
    `${step}`,
    `Step ${step} · ${span_us === null ? "cut short" : formatValue(span_us, "us")}`,
  ]);
}

/** @param {Context} context @param {string} view @param {Parameters} parameters @returns {Promise<TableRow[]>} */
async function rowsOf({ get }, view, parameters) {
  return (await get("table", { view, ...parameters }).catch(() => ({ rows: [] }))).rows;
}

export class ScopeBar {
  root = element("div", { className: "controls" });
  #context;
  #part = new Dropdown("Scope", (step) => navigate({ step: step || null, range: null }));
  #phase = new Dropdown("Phase", (phase) =>
    navigate({ phase: phase || null, step: null, range: null }),
  );
  #markers = element("datalist", { id: "step-markers" });

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    const marker = element("input", {
      type: "search",
      ariaLabel: "Step marker",
      placeholder: "ProfilerStep#",
      title: "Treat each event whose name contains this text as one step.",
      value: readUrlState("marker") ?? "",
      onchange: () => navigate({ marker: marker.value || null, step: null, phase: null }),
      onfocus: () => this.#suggestMarkers(),
    });
    marker.setAttribute("list", this.#markers.id);
    const label = element("label", { className: "choice" }, "Step marker", marker, this.#markers);
    fill(this.root, this.#part.root, this.#phase.root, label);
    this.#showParts([]);
    this.#showPhases([]);
  }

  async load() {
    const [context, of] = [this.#context, this.#ofShownTrace()];
    const [steps, phases] = await Promise.all([
      stepChoices(context, of),
      rowsOf(context, "phase-list", of),
    ]);
    this.#showParts(steps);
    this.#showPhases(phases.map(({ phase }) => phase));
  }

  /** A run's other traces may be other captures, or other jobs, with steps of their own. */
  #ofShownTrace() {
    const { parameters, trace } = this.#context;
    return { ...parameters, ...(trace && { trace: trace.id }) };
  }

  /** Only a serving engine's trace has the control. @param {string[]} phases */
  #showPhases(phases) {
    const chosen = (!readRange() && readUrlState("phase")) || "";
    const offered = [...new Set([...phases, chosen])].filter(Boolean);
    const options = offered.map((phase) => [phase, sentenceCase(phase)]);
    this.#phase.update([["", "All"], ...options], chosen);
    this.#phase.root.hidden = !offered.length;
  }

  /** @param {string[][]} steps */
  #showParts(steps) {
    const [range, step] = [readRange(), readUrlState("step")];
    const options = [["", "Whole trace"], ...steps];
    if (range) {
      const length = formatDuration(range.endNs - range.startNs);
      options.push(["range", `${length} from ${formatExactTime(range.startNs)}`]);
    } else if (step && !steps.some(([value]) => value === step)) {
      options.push([step, `Step ${step}`]);
    }
    this.#part.update(options, range ? "range" : (step ?? ""));
  }

  async #suggestMarkers() {
    const rows = await rowsOf(this.#context, "marker-list", this.#ofShownTrace());
    fill(this.#markers, ...rows.map(({ marker }) => new Option(marker)));
  }
}
