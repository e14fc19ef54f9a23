// The What-if page: the user's changes, the step time after them, and the critical path.

import { BadRequest, isAbort, messageOf } from "../../base/api.js";
import { readChanges } from "../../base/changes.js";
import { element, errorLine, fill } from "../../base/dom.js";
import { writeUrlState } from "../../base/host.js";
import { ChangeList } from "./change_list.js";
import { describeOutcome } from "./outcome.js";
import { pathSections } from "./path.js";
import { NamePicker } from "./picker.js";
import { Questions } from "./questions.js";

/** @import {Context, TableReply} from "../../base/types.js" */
/** @import {PageSpec} from "../page.js" */

/**
 * @typedef {object} Editor what the parts of the page do with the changes
 * @property {() => string[]} changes
 * @property {(changes: string[]) => void} set
 * @property {(changes: string[]) => void} add
 */

/** A change redraws only the answer, so that the controls keep their focus and their text. */
class WhatIf {
  root = element("div", { className: "what-if" });
  #answer = element("div", { className: "answer" });
  #asking = new AbortController();
  #context;
  #list;
  #questions;
  #picker;

  /** @type {Editor} */
  #editor = {
    changes: readChanges,
    set: (changes) => {
      writeUrlState({ scale: changes.join("\n") || null }, true);
      this.#show();
    },
    add: (changes) => this.#editor.set([...new Set([...readChanges(), ...changes])]),
  };

  /** @param {Context} context */
  constructor(context) {
    this.#context = context;
    this.#list = new ChangeList(context, this.#editor);
    this.#questions = new Questions(context, this.#editor);
    this.#picker = new NamePicker(context, this.#editor);
    const asking = element("div", { className: "asking" }, this.#questions.root, this.#picker.root);
    fill(this.root, asking, element("div", {}, this.#list.root, this.#answer));
  }

  async load() {
    await this.#show();
    this.#picker.open().then(() => this.#questions.loadGains());
  }

  async #show() {
    this.#asking.abort();
    this.#asking = new AbortController();
    const [{ signal }, changes] = [this.#asking, readChanges()];
    this.#list.show();
    this.#questions.show();
    this.#answer.ariaBusy = "true";
    const parts = await this.#ask(changes.join("\n"), signal).catch((error) => {
      if (isAbort(error)) return null;
      const advice = error instanceof BadRequest && "Correct or remove that change.";
      return [errorLine(messageOf(error), "alert"), advice && element("p", {}, advice)];
    });
    if (!parts || signal.aborted) return;
    fill(this.#answer, ...parts);
    this.#answer.ariaBusy = "false";
  }

  /** @param {string} scale @param {AbortSignal} signal */
  async #ask(scale, signal) {
    const context = this.#context;
    const parameters = { ...context.parameters, scale };
    /** @param {string} view @returns {Promise<TableReply>} */
    const table = (view, more = {}) =>
      context.get("table", { view, ...parameters, ...more }, signal);
    const { rows, notes } = await table("what-if-of-job");
    if (!rows.length) return [];
    const idle = notes.filter(({ code }) => code === "idle_change").map(({ text }) => text);
    this.#list.markIdle(idle);
    const isChanged = scale !== "" && rows[0].predicted_us !== null;
    const [kinds, ranks, names] = await Promise.all([
      table("path-changes", { by: "kind" }),
      table("path-changes", { by: "rank" }),
      table("path-changes", { limit: 1 }),
    ]);
    const path = { isChanged, scale, kinds: kinds.rows, ranks: ranks.rows, top: names.rows[0] };
    return [
      describeOutcome(rows[0], notes, path, context),
      ...(await pathSections(path, context, this.#editor)),
    ];
  }
}

/** @type {PageSpec} */
export const WHAT_IF = {
  notesView: "replay-notes",
  isScoped: true,
  urlKeys: ["trace"],
  styles: ["pages/what_if/what_if.css"],
  controls: async ({ parameters, trace }) => {
    parameters.job_of = trace?.file ?? "";
    return null;
  },
  sections: [
    async (context) => {
      if (!(await context.table("replay-notes"))?.total) return [];
      const page = new WhatIf(context);
      await page.load();
      return [page.root];
    },
  ],
};
