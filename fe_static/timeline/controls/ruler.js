// The ticks over the plot, and under them the selected range and the marks with their lengths.

import { element, setText } from "../../base/dom.js";
import { formatDuration, formatExactTime } from "../../base/format.js";
import { extentPx, snap, startFrame } from "../paint/canvas.js";

/** @import {Scale, Span} from "../../base/viewport.js" */
/** @import {Frame} from "../paint/painter.js" */
/** @import {Ranges} from "../selection/ranges.js" */

const HEIGHT_PX = 32;
const MIN_BAND_PX = 8; // enough to click on

export class Ruler {
  canvas = element("canvas", { height: HEIGHT_PX, title: "Drag to select a range" });
  #base = element("span", { className: "margin fine-print" });
  #area = element("span", { className: "band area", hidden: true });
  #bands = element("div", { className: "bands" }, this.canvas, this.#area);
  root = element("div", { className: "ruler" }, this.#base, this.#bands);
  /** @type {Map<Span, HTMLElement>} */
  #marks = new Map();
  #actions;

  /** @param {{choose(mark: Span): void, remove(mark: Span): void}} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /** @param {Frame} frame @param {number} baseNs the ticks count from it @param {Ranges} ranges */
  draw(frame, baseNs, { area, marks }) {
    paintTicks(this.canvas, frame);
    setText(this.#base, baseNs ? `${formatExactTime(baseNs)} +` : "");
    setText(this.#area, area ? lengthOf(area) : "");
    place(this.#area, area, frame.scale);
    for (const [mark, button] of this.#marks) {
      if (marks.includes(mark)) continue;
      button.remove();
      this.#marks.delete(mark);
    }
    for (const mark of marks) place(this.#marks.get(mark) ?? this.#create(mark), mark, frame.scale);
  }

  /** @param {Span} mark */
  #create(mark) {
    const what = `${lengthOf(mark)} from ${formatExactTime(mark.startNs)}`;
    const button = element(
      "button",
      {
        className: "band mark plain",
        ariaLabel: `Mark: ${what}`,
        title: `${what}\nClick to select it. Double-click to remove it.`,
        onclick: () => this.#actions.choose(mark),
        ondblclick: () => this.#actions.remove(mark),
      },
      lengthOf(mark),
    );
    this.#area.before(button);
    this.#marks.set(mark, button);
    return button;
  }
}

/** @param {HTMLCanvasElement} canvas @param {Frame} frame */
export function paintTicks(canvas, { scale, ticks, theme }) {
  const context = startFrame(canvas, scale.widthPx, HEIGHT_PX, theme);
  for (const { xPx, text } of ticks) {
    context.fillStyle = theme.line;
    context.fillRect(snap(xPx), 3, snap(1), HEIGHT_PX);
    // Cut short, "700 ms" would read as "70".
    if (xPx + 5 + context.measureText(text).width > scale.widthPx) continue;
    context.fillStyle = theme.muted;
    context.fillText(text, snap(xPx) + 5, 10);
  }
}

/** @param {HTMLElement} band @param {Span | null} span @param {Scale} scale */
function place(band, span, scale) {
  const extent = span && extentPx(span, scale, MIN_BAND_PX);
  band.hidden = !extent;
  if (!extent) return;
  band.style.left = `${extent.leftPx}px`;
  band.style.width = `${extent.widthPx + 1}px`;
}

/** @param {Span} span */
function lengthOf({ startNs, endNs }) {
  return formatDuration(endNs - startNs);
}
