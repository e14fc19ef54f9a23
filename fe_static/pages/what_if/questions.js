// The usual questions, each with what it alone would gain.

import { caption, element, fill } from "../../base/dom.js";
import { formatChange } from "../../base/format.js";
import { sum } from "../../base/math.js";

/** @import {Context} from "../../base/types.js" */
/** @import {Editor} from "./page.js" */

/** By their names in replay/changes.py. @type {Record<string, string>} */
export const QUESTIONS = {
  "faster-network": "The network is twice as fast",
  "free-network": "The network costs nothing",
  "perfect-overlap": "Collectives overlap perfectly",
  "cuda-graphs": "Launches are free, as with CUDA graphs",
  "no-host-stalls": "The host never stalls for 1 ms or more",
  "no-kernel-gaps": "Queued kernels run with no gaps",
  "no-data-loading": "Each batch is ready at once",
  "no-blocking-calls": "The host never waits for the GPU",
  "median-rank": "No rank is slower than the median",
};

const MAX_EAGER_BYTES = 300e6; // of a larger run, a replay for each would hold up the user's own

export class Questions {
  root = element("div", { className: "questions", role: "group", ariaLabel: "Usual questions" });
  #hint = caption("");
  #context;
  #editor;
  #lines;

  /** @param {Context} context @param {Editor} editor */
  constructor(context, editor) {
    this.#context = context;
    this.#editor = editor;
    this.#lines = Object.entries(QUESTIONS).map(([name, text]) => {
      const others = () => editor.changes().filter((change) => change !== name);
      const onchange = () => (box.checked ? editor.add([name]) : editor.set(others()));
      const [box, gain] = [element("input", { type: "checkbox", onchange }), caption("")];
      return { name, box, gain, root: element("label", {}, box, element("span", {}, text), gain) };
    });
    const header = element("header", {}, element("h2", {}, "Usual questions"), this.#hint);
    fill(this.root, header, ...this.#lines.map(({ root }) => root));
  }

  show() {
    const changes = this.#editor.changes();
    for (const { name, box } of this.#lines) box.checked = changes.includes(name);
  }

  /** One at a time. The questions work without their gains, so a failure only ends this. */
  async loadGains() {
    const { run, parameters, get } = this.#context;
    if (sum(run.traces.map((trace) => trace.size_bytes)) > MAX_EAGER_BYTES) return;
    for (const { name, gain } of this.#lines) {
      const asked = { view: "what-if-of-job", ...parameters, scale: name };
      const reply = await get("table", asked).catch(() => null);
      if (!reply?.rows.length || !this.root.isConnected) return;
      const { gain_pct: gainPct } = reply.rows[0];
      const rounded = Math.round(10 * gainPct) / 10;
      gain.textContent = gainPct === null ? "n/a" : formatChange(-rounded, "%");
      gain.title = gainPct === null ? "This job has nothing that it would change." : "";
      gain.classList.toggle("gain", rounded >= 1);
      this.#hint.textContent = "step time, each alone";
    }
  }
}
