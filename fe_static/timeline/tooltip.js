// Says what is under the pointer.

import { element, fill } from "../dom.js";
import { formatCount, formatDuration, formatPercent, sentenceCase } from "../format.js";
import { eachLevel, markAt } from "./marks.js";
import { describeOverlap } from "./overlap.js";
import { lookOf } from "./palette.js";

/** @import {Mark} from "./marks.js" */
/** @import {Lane} from "./rows.js" */
/** @import {Piece} from "./tiles.js" */
/** @import {Scale} from "./viewport.js" */

const GAP_PX = 14;
const VALUE = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });

export class Tooltip {
  root = element("div", { className: "tooltip", role: "tooltip", hidden: true });

  /**
   * @param {(string | (Node | string)[])[]} lines the first is the title
   * @param {number} xPx in the window
   * @param {number} yPx
   */
  show(lines, xPx, yPx) {
    fill(this.root, ...lines.map((line, at) => element(at ? "p" : "b", {}, ...[line].flat())));
    this.root.hidden = false;
    const { offsetWidth, offsetHeight } = this.root;
    const fitsBelow = yPx + GAP_PX + offsetHeight < innerHeight;
    const leftPx = Math.max(0, Math.min(xPx + GAP_PX, innerWidth - offsetWidth - 4));
    const topPx = fitsBelow ? yPx + GAP_PX : yPx - GAP_PX - offsetHeight;
    this.root.style.translate = `${Math.round(leftPx)}px ${Math.round(topPx)}px`;
  }

  hide() {
    this.root.hidden = true;
  }
}

/** @param {Lane} lane @param {Piece[]} pieces @param {Scale} scale @param {number} xPx */
export function describePoint(lane, pieces, scale, xPx) {
  if (lane.track.type === "overlap") return describeOverlap(pieces, scale, xPx);
  if (lane.track.type !== "counter") {
    const mark = markAt(pieces, scale, xPx);
    return mark && describeMark(mark);
  }
  let [lowest, highest] = [Infinity, -Infinity];
  eachLevel(pieces, (fromNs, toNs, low, high) => {
    if (toNs <= scale.timeNs(xPx - 1) || fromNs > scale.timeNs(xPx + 1)) return;
    [lowest, highest] = [Math.min(lowest, low), Math.max(highest, high)];
  });
  if (lowest > highest) return null;
  return [lane.track.name, [...new Set([lowest, highest])].map(VALUE.format).join(" to ")];
}

/** @param {Mark} mark */
function describeMark({ label, durationNs, bucket }) {
  const isInstant = label.kind === "instant" || label.kind === "allocation";
  const what = sentenceCase(label.kind) + (isInstant ? "" : ` · ${formatDuration(durationNs)}`);
  const lines = [lookOf(label).text, what];
  if (!bucket || bucket.count < 2) return lines;
  const width = formatDuration(bucket.widthNs);
  if (isInstant) return [...lines, `One of ${formatCount(bucket.count)} in these ${width}`];
  const busy = formatPercent(bucket.busyNs / bucket.widthNs);
  return [...lines, `The longest of ${formatCount(bucket.count)} in these ${width}, ${busy} busy`];
}
