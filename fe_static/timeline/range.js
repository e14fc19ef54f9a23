// The panel about a selected range.

import { element, fill } from "../dom.js";
import { formatExactTime } from "../format.js";

/** @import {EventOutline} from "../types.js" */
/** @import {ShownTrace} from "./replies.js" */

/**
 * @typedef {object} RangePart the range in one trace
 * @property {ShownTrace} trace
 * @property {number} startNs in that trace's own time
 * @property {number} endNs
 * @property {number[] | null} tracks the ids of the chosen ones, or null for all
 *
 * @typedef {object} RangeActions
 * @property {(event: EventOutline, traceId: string) => void} follow select it and bring it on screen
 * @property {() => void} frame
 * @property {() => void} mark
 * @property {() => void} close
 */

export class RangePanel {
  root = element("section", { className: "details", ariaLabel: "Range", hidden: true });
  #actions;

  /** @param {RangeActions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  hide() {
    this.root.hidden = true;
  }

  /** Fetches what it shows. @param {RangePart[]} parts one for each trace with chosen tracks */
  show(parts) {
    const [{ startNs, endNs }] = parts;
    this.root.hidden = false;
    const heading = element("h2", {}, formatExactTime(Math.round(endNs - startNs)));
    const close = element("button", { onclick: this.#actions.close, title: "Esc" }, "Close");
    fill(this.root, element("header", {}, heading, close));
  }
}
