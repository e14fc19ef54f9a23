// The whole trace at a glance, with its steps, the hits and the window on screen.

import { element } from "../../base/dom.js";
import { sum } from "../../base/math.js";
import { STATES, styleOf } from "../../base/palette.js";
import { Scale, shift, spanBetween } from "../../base/viewport.js";
import { LatestReplies } from "../data/latest.js";
import { spanParameters } from "../data/source.js";
import { extentPx, snap, startFrame } from "../paint/canvas.js";
import { paintShares } from "../paint/strip.js";
import { hatchOutside } from "../paint/unrecorded.js";
import { runsOf } from "../tracks/hits.js";

/** @import {Parameters} from "../../base/api.js" */
/** @import {Theme} from "../../base/palette.js" */
/** @import {Span} from "../../base/viewport.js" */
/** @import {Axis} from "../axis.js" */
/** @import {Source} from "../data/source.js" */
/** @import {Sources} from "../data/sources.js" */
/** @import {Gestures} from "../input/gestures.js" */
/** @import {Frame} from "../paint/painter.js" */
/** @import {HitsReply, MinimapReply} from "../replies.js" */
/** @import {SearchResult} from "./search.js" */

const HEIGHT_PX = 30;
const HOST_PX = 8;
const MIN_WINDOW_PX = 3;
const GRIP_PX = 4;
const MIN_STEP_PX = 6; // closer than this, the lines between steps would hide the rest
const BUCKETS = 2048;
const HOST = styleOf({ name: "", kind: "runtime_call" });
const [COMPUTE, , COMM, COPIES] = STATES;

export class Minimap {
  canvas = element("canvas", {
    className: "minimap",
    height: HEIGHT_PX, // from the start, so that the first frame knows how many lanes fit
    role: "img",
    ariaLabel: "The whole trace",
    title:
      "Host activity (top) and device activity (bottom). Drag to set or move the visible range.",
  });
  /** The part of the picture that does not change when the window moves. */
  #backdrop = document.createElement("canvas");
  /** What the backdrop was painted from. @type {unknown[]} */
  #painted = [];
  /** @type {LatestReplies<MinimapReply>} */
  #loads;
  /** @type {LatestReplies<HitsReply>} */
  #hits;
  #axis;
  #scale;

  /** @param {Axis} axis @param {() => void} onChange */
  constructor(axis, onChange) {
    this.#axis = axis;
    this.#scale = new Scale(axis.whole, 1);
    this.#loads = new LatestReplies("minimap", onChange);
    this.#hits = new LatestReplies("hits", onChange);
  }

  get error() {
    return this.#loads.error ?? this.#hits.error;
  }

  /** @returns {Gestures} */
  get gestures() {
    const axis = this.#axis;
    return {
      click: ({ xPx }) => axis.centreOn(this.#scale.timeNs(xPx)),
      zoom: (factor) => axis.zoom(factor, 0.5),
      pan: (rightPx) => axis.moveTo(shift(axis.span, rightPx * this.#scale.nsPerPx)),
      drag: (at) => {
        const [scale, before] = [this.#scale, axis.span];
        const [leftPx, rightPx] = [scale.xPx(before.startNs), scale.xPx(before.endNs)];
        const hasRoom = leftPx > GRIP_PX || rightPx < scale.widthPx - GRIP_PX;
        const isOnWindow = hasRoom && at.xPx > leftPx - GRIP_PX && at.xPx < rightPx + GRIP_PX;
        const windowAt = (/** @type {number} */ xPx) =>
          isOnWindow
            ? shift(before, (xPx - at.xPx) * scale.nsPerPx)
            : spanBetween(scale.timeNs(at.xPx), scale.timeNs(xPx));
        return { move: ({ xPx }) => axis.moveTo(windowAt(xPx)) };
      },
    };
  }

  /**
   * Draws the minimap, and returns whether all its data has loaded.
   * @param {Frame} frame @param {Sources} sources @param {SearchResult | null} found
   * @param {{ranges: {marks: Span[]}, span: Span | null}} cursor
   */
  draw({ scale: { widthPx }, theme }, sources, found, { ranges, span: selected }) {
    const scale = new Scale(this.#axis.whole, widthPx);
    this.#scale = scale;
    const context = startFrame(this.canvas, widthPx, HEIGHT_PX, theme);
    const isComplete = this.#refreshBackdrop(sources, found, theme);
    context.drawImage(this.#backdrop, 0, 0, snap(widthPx), snap(HEIGHT_PX));
    for (const span of [...ranges.marks, ...(selected ? [selected] : [])]) {
      const extent = extentPx(span, scale, 2);
      context.fillStyle = span === selected ? theme.text : theme.mark;
      if (extent) context.fillRect(extent.leftPx, HEIGHT_PX - 3, extent.widthPx, 3);
    }
    const window = extentPx(this.#axis.span, scale, MIN_WINDOW_PX);
    if (!window) return isComplete;
    [context.fillStyle, context.globalAlpha] = [theme.surface, 0.5];
    context.fillRect(0, 0, window.leftPx, HEIGHT_PX);
    context.fillRect(window.leftPx + window.widthPx, 0, widthPx, HEIGHT_PX);
    // A very narrow window in the accent colour would be invisible on the blue of compute.
    const isSliver = window.widthPx < 3 * MIN_WINDOW_PX;
    [context.strokeStyle, context.globalAlpha] = [isSliver ? theme.text : theme.accent, 1];
    context.strokeRect(window.leftPx + 0.5, 0.5, window.widthPx - 1, HEIGHT_PX - 1);
    return isComplete;
  }

  close() {
    this.#loads.want([]);
    this.#hits.want([]);
  }

  /** @param {Sources} sources @param {SearchResult | null} found @param {Theme} theme */
  #refreshBackdrop({ shown, anchor }, found, theme) {
    const scale = this.#scale;
    const requestsFor = (/** @type {Parameters} */ more) =>
      shown.map((source) => {
        const parameters = { ...spanParameters(source.ownSpan(scale)), pixels: BUCKETS, ...more };
        return { key: source.id, source, parameters };
      });
    const [ofLoads, ofHits] = [
      requestsFor({}),
      found?.count ? requestsFor({ ...found.query, by: "trace" }) : [],
    ];
    const areKnown = [this.#loads.want(ofLoads), this.#hits.want(ofHits)];
    const loads = ofLoads.flatMap((request) => this.#loads.current(request) ?? []);
    const hits = ofHits.map((request) => this.#hits.current(request)?.rows[0]);
    const inputs = [theme, this.canvas.width, scale.startNs, scale.endNs, ...loads, ...hits];
    if (inputs.length !== this.#painted.length || inputs.some((v, at) => v !== this.#painted[at])) {
      this.#painted = inputs;
      const context = startFrame(this.#backdrop, scale.widthPx, HEIGHT_PX, theme);
      paintLoads(context, loads);
      paintSteps(context, anchor, scale, theme);
      if (anchor.exported)
        hatchOutside(context, anchor.exported, scale, { topPx: 0, heightPx: HEIGHT_PX }, theme);
      context.fillStyle = theme.hit;
      hits.forEach((row, at) => {
        const runs = row ? runsOf(row, shown[at].ownScale(scale), this.canvas.width) : [];
        for (const [leftPx, rightPx] of runs)
          context.fillRect(leftPx, 0, rightPx - leftPx, HOST_PX);
      });
    }
    return !areKnown.includes(false);
  }
}

/** The mean over the ranks. @param {CanvasRenderingContext2D} context @param {MinimapReply[]} loads */
function paintLoads(context, loads) {
  const { width } = context.canvas;
  /** @param {"host" | "compute" | "exposed_comm" | "exposed_memory"} key */
  const mean = (key) => {
    const shares = new Float32Array(width);
    for (const { [key]: buckets } of loads) {
      for (let column = 0; column < width; column++) {
        const first = Math.floor((column * buckets.length) / width);
        const stop = Math.floor(((column + 1) * buckets.length) / width);
        const own = buckets.slice(first, Math.max(stop, first + 1));
        shares[column] += sum(own) / own.length / loads.length;
      }
    }
    return shares;
  };
  paintShares(context, [mean("host")], [HOST], 1, HOST_PX - 1);
  const device = [mean("compute"), mean("exposed_comm"), mean("exposed_memory")];
  paintShares(context, device, [COMPUTE, COMM, COPIES], HOST_PX + 1, HEIGHT_PX - HOST_PX - 1);
}

/** @param {CanvasRenderingContext2D} context @param {Source} source @param {Scale} scale @param {Theme} theme */
function paintSteps(context, { facts: { steps } }, scale, theme) {
  if (steps.length * MIN_STEP_PX > scale.widthPx) return;
  context.fillStyle = theme.muted;
  for (const step of steps) context.fillRect(snap(scale.xPx(step.start_ns)), 0, snap(1), HEIGHT_PX);
}
