// Draws one frame of the plot, in CSS pixels, on a canvas with a pixel for each of the screen's.

import { context2d } from "../dom.js";
import { formatCompact } from "../format.js";
import { eachBucket, eachLevel, eachSlice } from "./marks.js";
import { OccupancyStrip } from "./occupancy.js";
import { paintOverlap } from "./overlap.js";
import { looksOf, TEXT_ON_SLICE } from "./palette.js";

/** @import {EventOutline} from "../types.js" */
/** @import {Look, Theme} from "./palette.js" */
/** @import {Lane, Row} from "./rows.js" */
/** @import {Piece} from "./tiles.js" */
/** @import {Scale} from "./viewport.js" */

/**
 * @typedef {object} Frame
 * @property {Scale} scale
 * @property {number} scrollPx
 * @property {number} heightPx
 * @property {number} durationNs
 * @property {Theme} theme
 * @property {{xPx: number, text: string}[]} ticks
 * @property {Row[]} rows
 * @property {{lane: Lane, pieces: Piece[]}[]} lanes
 * @property {EventOutline | null} selected
 */

const MIN_RECTANGLE_PX = 6; // rounding a narrower one to whole pixels would open false gaps
const MIN_TEXT_PX = 28;
const TEXT_INSET_PX = 4;

let pixelRatio = 1; // read once a frame: in the loops, the getter cost more than all the drawing

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} widthPx
 * @param {number} heightPx
 * @param {Theme} theme
 */
function startFrame(canvas, widthPx, heightPx, theme) {
  pixelRatio = devicePixelRatio;
  const [width, height] = [widthPx, heightPx].map((px) => Math.round(px * pixelRatio));
  if (canvas.width !== width || canvas.height !== height) {
    Object.assign(canvas, { width, height });
    canvas.style.width = `${width / pixelRatio}px`;
    canvas.style.height = `${height / pixelRatio}px`;
  }
  const context = context2d(canvas);
  context.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
  context.clearRect(0, 0, widthPx + 1, heightPx + 1);
  context.font = theme.font;
  context.textBaseline = "middle";
  return context;
}

/** To the screen's nearest pixel, so that edges are sharp. @param {number} px */
function snap(px) {
  return Math.round(px * pixelRatio) / pixelRatio;
}

/** @param {HTMLCanvasElement} canvas @param {number} heightPx @param {Frame} frame */
export function paintRuler(canvas, heightPx, { scale, ticks, theme }) {
  const context = startFrame(canvas, scale.widthPx, heightPx, theme);
  for (const { xPx, text } of ticks) {
    context.fillStyle = theme.line;
    context.fillRect(snap(xPx), 5, snap(1), heightPx);
    // Cut short, "700 ms" would read as "70".
    if (xPx + 5 + context.measureText(text).width > scale.widthPx) continue;
    context.fillStyle = theme.muted;
    context.fillText(text, snap(xPx) + 5, heightPx / 2 + 1);
  }
}

export class Painter {
  #canvas;
  #context;
  #strip = new OccupancyStrip();
  /** @type {WeakMap<Look, number>} */
  #textWidthsPx = new WeakMap();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    this.#context = context2d(canvas);
  }

  /** @param {Frame} frame */
  paint(frame) {
    const { scale, theme, scrollPx, heightPx, selected } = frame;
    const context = startFrame(this.#canvas, scale.widthPx, heightPx, theme);
    context.fillStyle = theme.grid;
    for (const { xPx } of frame.ticks) context.fillRect(snap(xPx), 0, snap(1), heightPx);
    context.translate(0, -snap(scrollPx));
    context.fillStyle = theme.line;
    for (const row of frame.rows)
      context.fillRect(0, snap(row.topPx + row.heightPx - 1), scale.widthPx, snap(1));
    for (const { lane, pieces } of frame.lanes) {
      if (lane.track.type === "counter") this.#paintCounter(lane, pieces, frame);
      else if (lane.track.type === "overlap")
        paintOverlap(context, pieces, scale, snap(lane.topPx), lane.heightPx - 1);
      else this.#paintSlices(lane, pieces, scale);
    }
    const home = frame.lanes.find(
      ({ lane }) => lane.track.id === selected?.track && lane.lane === selected.lane,
    );
    if (selected && home) this.#paintSelection(selected, home.lane, frame);
  }

  /** @param {Lane} lane @param {Piece[]} pieces @param {Scale} scale */
  #paintSlices(lane, pieces, scale) {
    const [context, strip] = [this.#context, this.#strip];
    const [topPx, heightPx] = [snap(lane.topPx), snap(lane.heightPx - 1)];
    const column = (/** @type {number} */ timeNs) => scale.xPx(timeNs) * pixelRatio;
    strip.clear(this.#canvas.width);
    eachBucket(
      pieces,
      scale,
      ({ busy_ns, longest_ns, label }, at, labels, fromNs, toNs, widthNs) => {
        const from = column(fromNs);
        // A bucket of instants is many pixels wide at the deepest zoom, and they lie at its left.
        const to = longest_ns[at] ? column(toNs) : Math.floor(from) + Math.round(pixelRatio);
        strip.add(from, to, busy_ns[at] / widthNs, longest_ns[at], looksOf(labels)[label[at]].rgb);
      },
    );
    eachSlice(pieces, scale, ({ start_ns, duration_ns, label }, at, labels) => {
      const [startNs, durationNs] = [start_ns[at], duration_ns[at]];
      const look = looksOf(labels)[label[at]];
      if (durationNs < MIN_RECTANGLE_PX * scale.nsPerPx) {
        strip.add(column(startNs), column(startNs + durationNs), 1, durationNs, look.rgb);
        return;
      }
      const leftPx = snap(Math.max(0, scale.xPx(startNs)));
      const rightPx = snap(Math.min(scale.widthPx + 1, scale.xPx(startNs + durationNs)));
      context.fillStyle = look.css;
      context.fillRect(leftPx, topPx, rightPx - leftPx, heightPx);
      context.fillStyle = "#00000038"; // parts neighbours of one colour, without a false gap
      context.fillRect(rightPx - snap(1), topPx, snap(1), heightPx);
      if (rightPx - leftPx >= MIN_TEXT_PX)
        this.#paintText(look, leftPx, rightPx, topPx + heightPx / 2);
    });
    strip.paint(context, topPx, lane.heightPx - 1);
  }

  /** @param {Look} look @param {number} leftPx @param {number} rightPx @param {number} middlePx */
  #paintText(look, leftPx, rightPx, middlePx) {
    const fullPx = this.#textWidthsPx.get(look) ?? this.#context.measureText(look.text).width;
    this.#textWidthsPx.set(look, fullPx);
    const roomPx = rightPx - leftPx - 2 * TEXT_INSET_PX;
    const fitting = Math.floor((look.text.length * roomPx) / fullPx) - 2;
    const text = fullPx <= roomPx ? look.text : `${look.text.slice(0, Math.max(1, fitting))}…`;
    this.#context.fillStyle = TEXT_ON_SLICE;
    this.#context.fillText(text, leftPx + TEXT_INSET_PX, middlePx + 0.5, roomPx + 2);
  }

  /**
   * An area up to the lowest value, and a stronger band from there to the highest.
   * @param {Lane} lane
   * @param {Piece[]} pieces
   * @param {Frame} frame
   */
  #paintCounter({ track, topPx, heightPx }, pieces, { scale, theme, durationNs }) {
    const context = this.#context;
    const [floor, ceiling] = [Math.min(0, track.min ?? 0), Math.max(0, track.max ?? 0)];
    const yPx = (/** @type {number} */ value) =>
      topPx + (heightPx - 1) * (1 - (value - floor) / (ceiling - floor || 1));
    const [area, band] = [new Path2D(), new Path2D()];
    eachLevel(pieces, (fromNs, toNs, low, high) => {
      const leftPx = snap(Math.max(0, scale.xPx(fromNs)));
      const rightPx = snap(Math.min(scale.widthPx, scale.xPx(Math.min(toNs, durationNs + 1))));
      if (rightPx < leftPx) return;
      area.rect(leftPx, yPx(high), rightPx - leftPx, yPx(floor) - yPx(high) + 1);
      band.rect(leftPx, yPx(high), Math.max(1, rightPx - leftPx), yPx(low) - yPx(high) + 1);
    });
    context.fillStyle = theme.accent;
    context.globalAlpha = 0.2;
    context.fill(area);
    context.globalAlpha = 1;
    context.fill(band);
    context.fillStyle = theme.muted;
    context.fillText(`max ${formatCompact(track.max ?? 0)}`, TEXT_INSET_PX, topPx + 8);
  }

  /** @param {EventOutline} event @param {Lane} lane @param {Frame} frame */
  #paintSelection(event, lane, { scale, theme }) {
    const leftPx = snap(Math.max(-4, scale.xPx(event.start_ns)));
    const rightPx = snap(
      Math.min(scale.widthPx + 4, scale.xPx(event.start_ns + event.duration_ns)),
    );
    if (rightPx < leftPx) return;
    this.#context.strokeStyle = theme.text;
    this.#context.lineWidth = 2;
    const widthPx = Math.max(2, rightPx - leftPx);
    this.#context.strokeRect(leftPx - 1, snap(lane.topPx) - 1, widthPx + 2, lane.heightPx + 1);
  }
}
