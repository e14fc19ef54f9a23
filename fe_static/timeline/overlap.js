// A device's overlap track: each column of pixels, split by what the device did in that time.

import { get } from "../api.js";
import { swatch } from "../dom.js";
import { formatDuration, formatPercent } from "../format.js";
import { IDLE, rgbOf, STATES } from "./palette.js";
import { OPAQUE, PixelStrip } from "./strip.js";

/** @import {Track, WindowReply} from "../types.js" */
/** @import {Piece} from "./tiles.js" */
/** @import {Scale, Span} from "./viewport.js" */

const ASK_AFTER_MS = 120;
const RETRY_AFTER_MS = 1500;
const strip = new PixelStrip();

/**
 * For each state, the share of each column that it takes.
 * @param {Piece[]} pieces @param {Span} span @param {number} columns
 */
function sharesByColumn(pieces, span, columns) {
  const shares = STATES.map(() => new Float32Array(columns));
  const columnAt = (/** @type {number} */ timeNs) =>
    ((timeNs - span.startNs) / (span.endNs - span.startNs)) * columns;
  for (const { tile, sample, startNs, endNs } of pieces) {
    const [first, stop] = [Math.max(0, columnAt(startNs)), Math.min(columns, columnAt(endNs))];
    STATES.forEach(({ key }, state) => {
      sample.overlap?.[key].forEach((timeNs, bucket) => {
        if (!timeNs) return;
        const leftNs = tile.startNs + bucket * tile.bucketNs;
        const from = Math.max(first, columnAt(leftNs));
        const to = Math.min(stop, columnAt(leftNs + tile.bucketNs));
        for (let column = Math.floor(from); from < to && column < to; column++) {
          const width = Math.min(to, column + 1) - Math.max(from, column);
          shares[state][column] += (width * timeNs) / tile.bucketNs;
        }
      });
    });
  }
  return shares;
}

/**
 * @param {CanvasRenderingContext2D} target
 * @param {Piece[]} pieces @param {Scale} scale @param {number} topPx @param {number} heightPx
 */
export function paintOverlap(target, pieces, scale, topPx, heightPx) {
  const { width } = target.canvas;
  const shares = sharesByColumn(pieces, scale, width);
  const pixels = strip.start(width, heightPx);
  const colours = STATES.map(({ css }) => rgbOf(css) | OPAQUE);
  for (let column = 0; column < width; column++) {
    let [below, row] = [0, 0];
    for (let state = 0; state < shares.length; state++) {
      if (!shares[state][column]) continue;
      below += shares[state][column];
      // At least one pixel, so that nothing is hidden.
      const stop = Math.min(heightPx, Math.max(row + 1, Math.round(below * heightPx)));
      row = Math.min(row, stop - 1);
      for (; row < stop; row++) pixels[(heightPx - 1 - row) * width + column] = colours[state];
    }
  }
  strip.paint(target, topPx);
}

/**
 * The tooltip's lines, which are also the track's legend.
 * @param {Piece[]} pieces @param {Scale} scale @param {number} xPx
 */
export function describeOverlap(pieces, scale, xPx) {
  if (!pieces.length) return null; // not loaded, which is not the same as idle
  const widthNs = Math.max(1, scale.nsPerPx);
  const startNs = widthNs > 1 ? scale.timeNs(xPx) : Math.floor(scale.timeNs(xPx));
  const shares = sharesByColumn(pieces, { startNs, endNs: startNs + widthNs }, 1).map(([s]) => s);
  shares.push(1 - shares.reduce((sum, share) => sum + share));
  const lines = [...STATES, IDLE].flatMap(({ name, css }, at) =>
    shares[at] > 1e-5 ? [[swatch(css), `${name}: ${formatPercent(shares[at])}`]] : [],
  );
  return [`In these ${formatDuration(widthNs)}`, ...lines];
}

/** The exact overlap of the window on screen. Tiles do not end where the screen does. */
export class WindowOverlap {
  /** By track. @type {Map<number, string>} */
  texts = new Map();
  #traceId;
  #onChange;
  #asked = "";
  #timer = 0;
  #request = new AbortController();

  /** @param {string} traceId @param {() => void} onChange */
  constructor(traceId, onChange) {
    this.#traceId = traceId;
    this.#onChange = onChange;
  }

  /** Returns whether all is known. @param {Span} span @param {Track[]} tracks those on screen */
  want(span, tracks) {
    const parameters = {
      trace: this.#traceId,
      start_ns: Math.round(span.startNs),
      end_ns: Math.round(span.endNs),
      pixels: 1,
      tracks: tracks.flatMap(({ id, type }) => (type === "overlap" ? id : [])).join(),
    };
    if (JSON.stringify(parameters) !== this.#asked) {
      this.#asked = JSON.stringify(parameters);
      this.close();
      this.texts.clear(); // those of another window would be wrong
      if (parameters.tracks) this.#timer = setTimeout(() => this.#ask(parameters), ASK_AFTER_MS);
    }
    return !parameters.tracks || this.texts.size > 0;
  }

  close() {
    clearTimeout(this.#timer);
    this.#request.abort();
  }

  /** @param {import("../api.js").Parameters} parameters */
  async #ask(parameters) {
    this.#request = new AbortController();
    const { signal } = this.#request;
    // The tiles come by the same route, and their loader reports a failure.
    /** @type {WindowReply | null} */
    const reply = await get("window", parameters, signal).catch(() => null);
    if (signal.aborted) return;
    for (const { track, overlap_ns, exposed_comm_ns } of reply?.overlap ?? []) {
      const [hiddenNs, exposedNs] = [overlap_ns[0], exposed_comm_ns[0]];
      const hidden = formatPercent(hiddenNs / (hiddenNs + exposedNs));
      const text = `${hidden} hidden · ${formatDuration(exposedNs)} exposed`;
      this.texts.set(track, hiddenNs + exposedNs ? text : "No communication on screen");
    }
    if (reply) this.#onChange();
    else this.#timer = setTimeout(() => this.#ask(parameters), RETRY_AFTER_MS);
  }
}
