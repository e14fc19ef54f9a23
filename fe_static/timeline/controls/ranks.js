// Chooses the ranks that share the axis.

import { element } from "../../dom.js";
import { rankLabel } from "../data/source.js";
import { MAX_RANKS } from "../data/sources.js";
import { menu } from "./menu.js";

/** @import {Sources} from "../data/sources.js" */

export class RankPicker {
  #all = element("button", { onclick: () => this.toggleAll() });
  #menu = menu("Ranks", () => this.#list());
  root = element("div", { className: "buttons" }, this.#all, this.#menu.root);
  #sources;
  #onChoice;

  /** @param {Sources} sources @param {(ids: string[]) => void} onChoice */
  constructor(sources, onChoice) {
    this.#sources = sources;
    this.#onChoice = onChoice;
  }

  /** All ranks, or back to one. Of too many, those round the present one. */
  toggleAll() {
    const { candidates, anchor, wanted } = this.#sources;
    const ids = candidates.map(({ id }) => id);
    const first = Math.min(ids.indexOf(anchor.id) - MAX_RANKS / 2, ids.length - MAX_RANKS);
    this.#onChoice(wanted.length ? [] : ids.slice(Math.max(0, first)).slice(0, MAX_RANKS));
  }

  update() {
    const { candidates, anchor, wanted } = this.#sources;
    const total = candidates.length;
    this.root.hidden = total < 2 && !wanted.length;
    const all = total > MAX_RANKS ? `Show ${MAX_RANKS} ranks` : "Show all ranks";
    this.#all.textContent = wanted.length ? `Show only ${anchor.label}` : all;
    this.#menu.button.textContent = `Ranks: ${wanted.length + 1} of ${total}`;
    for (const box of this.#menu.panel.querySelectorAll("input"))
      box.disabled = box.value === anchor.id || (!box.checked && wanted.length + 1 >= MAX_RANKS);
  }

  #list() {
    const { candidates, anchor, wanted } = this.#sources;
    const onchange = () => {
      const boxes = [...this.#menu.panel.querySelectorAll("input")];
      this.#onChoice(boxes.filter(({ checked }) => checked).map(({ value }) => value));
    };
    return candidates.map((entry) => {
      const checked = entry.id === anchor.id || wanted.includes(entry.id);
      const disabled = entry.id === anchor.id || (!checked && wanted.length + 1 >= MAX_RANKS);
      const box = element("input", {
        type: "checkbox",
        value: entry.id,
        checked,
        disabled,
        onchange,
      });
      return element("label", { title: entry.file }, box, rankLabel(entry));
    });
  }
}
