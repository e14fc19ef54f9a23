// Draws the grid and the lanes of one frame of the plot.

import { inBand, snap, startFrame } from "./canvas.js";

/** @import {Theme} from "../../base/palette.js" */
/** @import {Scale} from "../../base/viewport.js" */
/** @import {Band, Screen} from "../tracks/screen.js" */

/**
 * @typedef {object} Frame
 * @property {Scale} scale the axis's
 * @property {Screen} screen
 * @property {Theme} theme
 * @property {{xPx: number, text: string}[]} ticks
 */

/** Returns the context, for what goes on top. @param {HTMLCanvasElement} canvas @param {Frame} frame */
export function paintPlot(canvas, frame) {
  const { scale, theme, screen } = frame;
  const context = startFrame(canvas, scale.widthPx, screen.heightPx, theme);
  context.fillStyle = theme.grid;
  for (const { xPx } of frame.ticks) context.fillRect(snap(xPx), 0, snap(1), screen.heightPx);
  for (const band of screen.bands) inBand(context, band, () => paintBand(context, band, frame));
  context.fillStyle = theme.muted;
  context.fillRect(0, snap(screen.stickyPx - 1), scale.widthPx, snap(1));
  return context;
}

/** @param {CanvasRenderingContext2D} context @param {Band} band @param {Frame} frame */
function paintBand(context, { rows, lanes }, { scale, theme }) {
  for (const { level, topPx, heightPx } of rows) {
    context.fillStyle = theme.raised;
    if (level !== "track") context.fillRect(0, snap(topPx), scale.widthPx, snap(heightPx));
    context.fillStyle = theme.line;
    context.fillRect(0, snap(topPx + heightPx - 1), scale.widthPx, snap(1));
  }
  for (const lane of lanes) if (lane.pieces.length) lane.row.kind.paint(context, lane, theme);
}
