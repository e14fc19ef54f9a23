// The exact overlap of the window on screen. Tiles do not end where the screen does.

import { formatDuration, formatPercent } from "../../format.js";
import { Latest } from "../data/latest.js";
import { spanParameters } from "../data/source.js";

/** @import {WindowReply} from "../../types.js" */
/** @import {Row} from "./rows.js" */
/** @import {Span} from "../viewport.js" */

const ASK_AFTER_MS = 120;

export class OverlapReadouts {
  /** By row. @type {Map<string, string>} */
  texts = new Map();
  /** @type {Latest<WindowReply>} */
  #replies;
  #onChange;
  #window = "";
  #isAtRest = false;
  #timer = 0;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#replies = new Latest("window", onChange);
  }

  /** Returns whether all is known. @param {Row[]} rows those on screen @param {Span} span */
  want(rows, span) {
    this.#noteMove(`${span.startNs} ${span.endNs}`);
    const questions = rows
      .filter(({ level, track }) => level === "track" && track.type === "overlap")
      .map(({ key, source, track }) => {
        const parameters = { ...spanParameters(source.ownSpan(span)), pixels: 1, tracks: track.id };
        return { key, source, parameters };
      });
    this.#replies.want(this.#isAtRest ? questions : []);
    this.texts.clear(); // those of another window would be wrong
    for (const question of questions) {
      const reply = this.#replies.current(question);
      if (reply) this.texts.set(question.key, describe(reply));
    }
    return this.texts.size === questions.length;
  }

  close() {
    clearTimeout(this.#timer);
    this.#replies.want([]);
  }

  /** @param {string} window */
  #noteMove(window) {
    if (window === this.#window) return;
    [this.#window, this.#isAtRest] = [window, false];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#isAtRest = true;
      this.#onChange();
    }, ASK_AFTER_MS);
  }
}

/** @param {WindowReply} reply */
function describe({ overlap: [{ overlap_ns, exposed_comm_ns }] }) {
  const [hiddenNs, exposedNs] = [overlap_ns[0], exposed_comm_ns[0]];
  if (!hiddenNs && !exposedNs) return "No communication on screen";
  const hidden = formatPercent(hiddenNs / (hiddenNs + exposedNs));
  return `${hidden} hidden · ${formatDuration(exposedNs)} exposed`;
}
