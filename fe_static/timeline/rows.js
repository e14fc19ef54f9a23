// The vertical layout: a heading for each process, and under it a row of lanes for each track.

/** @import {Track} from "../types.js" */

/**
 * @typedef {object} Row
 * @property {string} key
 * @property {Track} track for a heading, the process's first
 * @property {boolean} isHeading
 * @property {boolean} isCollapsed
 * @property {boolean} canCollapse
 * @property {number} firstLane
 * @property {number} lanes how many are shown
 * @property {number} topPx
 * @property {number} heightPx
 *
 * @typedef {{key: string, track: Track, lane: number, topPx: number, heightPx: number}} Lane
 */

const HEADING_PX = 24;
export const LANE_PX = 18;
const CHART_PX = 38;
const PADDING_PX = 3;

/** @param {number} track @param {number} lane */
export function laneKey(track, lane) {
  return `${track}:${lane}`;
}

export class Rows {
  #tracks;
  #collapsed;
  /** @type {Row[]} */
  #rows = [];
  heightPx = 0;

  /** @param {Track[]} tracks */
  constructor(tracks) {
    this.#tracks = tracks;
    // Python stacks are deep enough to push the GPU off the screen.
    this.#collapsed = new Set(tracks.filter(({ type }) => type === "python").map(trackKey));
    this.#layOut();
  }

  /** @param {string} key */
  toggle(key) {
    if (!this.#collapsed.delete(key)) this.#collapsed.add(key);
    this.#layOut();
  }

  /**
   * Expand whatever hides a lane, and return its top.
   * @param {number} trackId
   * @param {number} lane
   */
  reveal(trackId, lane) {
    const track = /** @type {Track} */ (this.#tracks.find(({ id }) => id === trackId));
    this.#collapsed.delete(headingKey(track));
    if (lane !== track.main_lane) this.#collapsed.delete(trackKey(track));
    this.#layOut();
    const row = /** @type {Row} */ (this.#rows.find(({ key }) => key === trackKey(track)));
    return row.topPx + PADDING_PX + (lane - row.firstLane) * LANE_PX;
  }

  /** @param {number} topPx @param {number} bottomPx */
  between(topPx, bottomPx) {
    return this.#rows.filter((row) => row.topPx < bottomPx && row.topPx + row.heightPx > topPx);
  }

  /** @param {number} topPx @param {number} bottomPx @returns {Lane[]} */
  lanesBetween(topPx, bottomPx) {
    return this.between(topPx, bottomPx).flatMap((row) => {
      const { track } = row;
      const heightPx = laneHeightPx(track);
      const originPx = row.topPx + PADDING_PX;
      const first = Math.max(0, Math.floor((topPx - originPx) / heightPx));
      const stop = Math.min(row.lanes, Math.ceil((bottomPx - originPx) / heightPx));
      return Array.from({ length: Math.max(0, stop - first) }, (_, step) => {
        const lane = row.firstLane + first + step;
        const laneTopPx = originPx + (first + step) * heightPx;
        return { key: laneKey(track.id, lane), track, lane, topPx: laneTopPx, heightPx };
      });
    });
  }

  #layOut() {
    this.#rows = [];
    this.heightPx = 0;
    this.#tracks.forEach((track, position) => {
      if (track.process !== this.#tracks[position - 1]?.process) this.#add(track, true);
      if (!this.#collapsed.has(headingKey(track))) this.#add(track, false);
    });
  }

  /** @param {Track} track @param {boolean} isHeading */
  #add(track, isHeading) {
    const key = isHeading ? headingKey(track) : trackKey(track);
    const canCollapse = isHeading || (track.lanes ?? 1) > 1;
    const isCollapsed = canCollapse && this.#collapsed.has(key);
    const lanes = isHeading ? 0 : isCollapsed ? 1 : (track.lanes ?? 1);
    const firstLane = isCollapsed ? (track.main_lane ?? 0) : 0;
    const heightPx = isHeading ? HEADING_PX : lanes * laneHeightPx(track) + 2 * PADDING_PX;
    const topPx = this.heightPx;
    this.#rows.push({
      key,
      track,
      isHeading,
      isCollapsed,
      canCollapse,
      firstLane,
      lanes,
      topPx,
      heightPx,
    });
    this.heightPx += heightPx;
  }
}

/** @param {Track} track */
function headingKey(track) {
  return `process ${track.process}`;
}

/** @param {Track} track */
function trackKey(track) {
  return `track ${track.id}`;
}

/** @param {Track} track */
function laneHeightPx(track) {
  return track.lanes === undefined ? CHART_PX : LANE_PX;
}
