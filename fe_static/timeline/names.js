// The names of the processes and tracks on screen, as buttons that collapse them.

import { element } from "../dom.js";
import { formatCount } from "../format.js";

/** @import {Row} from "./rows.js" */

export class RowNames {
  root = element("div", { className: "names" });
  /** @type {Map<string, HTMLElement>} */
  #shown = new Map();
  #onToggle;

  /** @param {(key: string) => void} onToggle */
  constructor(onToggle) {
    this.#onToggle = onToggle;
  }

  /**
   * Elements that stay are not moved, so they keep the focus.
   * @param {Row[]} rows
   * @param {Map<number, string>} readouts by track
   */
  show(rows, readouts) {
    const wanted = new Set(rows.map(({ key }) => key));
    for (const [key, name] of this.#shown) {
      if (wanted.has(key)) continue;
      name.remove();
      this.#shown.delete(key);
    }
    rows.forEach((row, position) => {
      const name = this.#shown.get(row.key) ?? this.#create(row);
      this.#shown.set(row.key, name);
      if (!name.parentNode) this.root.insertBefore(name, this.root.children[position] ?? null);
      name.style.top = `${row.topPx}px`;
      name.style.height = `${row.heightPx}px`;
      const readout = name.querySelector("output");
      if (readout) readout.value = readouts.get(row.track.id) ?? "";
      const ariaExpanded = row.canCollapse ? `${!row.isCollapsed}` : null;
      if (name.ariaExpanded !== ariaExpanded) name.ariaExpanded = ariaExpanded;
    });
  }

  /** @param {Row} row */
  #create({ key, track, isHeading, canCollapse }) {
    const text = isHeading ? track.process_name : track.name;
    const hiddenLanes = isHeading ? 0 : (track.lanes ?? 1) - 1;
    return element(
      canCollapse ? "button" : "div",
      {
        className: isHeading ? "name heading" : "name",
        title: isHeading || !track.events ? text : `${text}\n${formatCount(track.events, "event")}`,
        onclick: canCollapse ? () => this.#onToggle(key) : null,
      },
      element(
        "span",
        {},
        element("span", { className: "text" }, text),
        hiddenLanes > 0 && element("small", {}, `+${formatCount(hiddenLanes)}`),
      ),
      !isHeading &&
        track.type === "overlap" &&
        element("output", { title: "Communication in the window on screen" }),
    );
  }
}
