// The scrolling part of the timeline: the names, and beside them the lanes. Only what is on screen
// is fetched, drawn or in the DOM.

import { element, fill } from "../../base/dom.js";
import { Tooltip } from "../../base/tooltip.js";
import { searchField } from "../../widgets/controls.js";
import { TileLoader } from "../data/loader.js";
import { paintPlot } from "../paint/painter.js";
import { Hits } from "./hits.js";
import { RowNames } from "./names.js";
import { WindowReadouts } from "./readouts.js";
import { Rows } from "./rows.js";
import { LANE_PX, laneTopPx, PADDING_PX, Screen, stickyHeightPx } from "./screen.js";

/** @import {SearchResult} from "../controls/search.js" */
/** @import {Source} from "../data/source.js" */
/** @import {Point} from "../input/gestures.js" */
/** @import {Frame} from "../paint/painter.js" */
/** @import {Row} from "./rows.js" */
/** @import {LanePlace} from "./screen.js" */

const LOAD_BEYOND_PX = 100;

export class Plot {
  canvas = element("canvas", { className: "plot", role: "img", ariaLabel: "Slices over time" });
  root = element("div", { className: "scroller", tabIndex: 0, ariaLabel: "Tracks" });
  tooltip = new Tooltip();
  filter = searchField("Filter tracks", () => this.#applyFilter(), {
    className: "filter",
    title: "Type part of a track's name. Separate several names with commas.",
  });
  /** The last one drawn. @type {Frame | null} */
  frame = null;
  #names = new RowNames({
    toggle: (row, all) => this.#toggle(row, all),
    pin: (row) => this.pin(row.key),
  });
  #noMatch = element("p", { className: "caption", hidden: true }, "No track matches the filter.");
  /** @type {Point | null} */
  #pointer = null;
  /** The lane that was last scrolled to. @type {{source: Source, place: LanePlace, scrollTop: number} | null} */
  #goal = null;
  #rows;
  #tiles;
  #hits;
  #readouts;
  #events;

  /** @param {Set<string>} pins @param {{onChange(): void, onPins(pins: Set<string>): void}} events */
  constructor(pins, events) {
    this.#events = events;
    this.#rows = new Rows(pins);
    this.#tiles = new TileLoader(events.onChange);
    this.#hits = new Hits(events.onChange);
    this.#readouts = new WindowReadouts(events.onChange);
    fill(this.root, this.#names.root, this.canvas, this.#noMatch);
    this.root.onscroll = events.onChange;
  }

  get error() {
    return this.#tiles.error ?? this.#hits.error;
  }

  get widthPx() {
    return this.root.clientWidth - this.#names.root.offsetWidth;
  }

  /**
   * Keeps the visible rows in place when rows above them are added or removed. The lane that was
   * last scrolled to stays on screen, unless the user has scrolled or changed the rows since.
   * @param {Source[]} sources
   */
  show(sources) {
    const [{ scrollTop }, goal] = [this.root, this.#goal];
    const [before] = this.#rows.between(scrollTop + this.#stickyPx(), Infinity);
    this.#rows.show(sources);
    this.#onLayout();
    const after = scrollTop > 0 && this.#rows.all.find(({ key }) => key === before?.key);
    if (after) this.root.scrollTop = scrollTop + after.topPx - before.topPx;
    if (goal?.scrollTop === scrollTop) this.scrollTo(goal.source, goal.place);
  }

  /** @param {Omit<Frame, "screen">} axis @param {SearchResult | null} found */
  draw(axis, found) {
    const { clientHeight: heightPx, scrollTop: scrollPx } = this.root;
    const [rows, stickyPx] = [this.#rows, this.#stickyPx()];
    const fromPx = Math.max(stickyPx, scrollPx + stickyPx - LOAD_BEYOND_PX);
    const toPx = scrollPx + heightPx + LOAD_BEYOND_PX;
    const near = [...rows.lanesBetween(0, stickyPx), ...rows.lanesBetween(fromPx, toPx)];
    const hasTiles = this.#tiles.want(near, axis.scale);
    const screen = new Screen(rows, scrollPx, heightPx, (l) =>
      this.#tiles.contentOf(l, axis.scale),
    );
    const frame = { ...axis, screen };
    this.frame = frame;
    const hasHits = this.#hits.want(found, frame);
    const hasReadouts = this.#readouts.want(screen.rows, axis.scale);
    const context = paintPlot(this.canvas, frame);
    this.#hits.paint(context, frame);
    this.#names.resize(rows.heightPx, stickyPx);
    const notes = { readouts: this.#readouts.texts, hits: found?.counts };
    this.#names.show([...rows.between(0, stickyPx), ...rows.between(fromPx, toPx)], notes);
    this.hover(this.#pointer);
    return { context, frame, isComplete: hasTiles && hasHits && hasReadouts };
  }

  /** @param {Point | null} point */
  hover(point) {
    this.#pointer = point;
    const lane = point && this.frame?.screen.laneAt(point.yPx);
    const lines = point && lane?.row.kind.describe(lane, point.xPx);
    this.canvas.style.cursor = lines && lane?.row.kind.eventAt ? "pointer" : "";
    if (!lines) return this.tooltip.hide();
    const { left, top } = this.canvas.getBoundingClientRect();
    this.tooltip.show(lines, left + point.xPx, top + point.yPx);
  }

  /** The event at a point. Of several in one pixel: a search hit, else the longest. @param {Point} point */
  eventAt({ xPx, yPx }) {
    const lane = this.frame?.screen.laneAt(yPx);
    if (!lane) return null;
    const id = this.#hits.idAt(lane, xPx) ?? lane.row.kind.eventAt?.(lane, xPx);
    return id === undefined ? null : { source: lane.row.source, id };
  }

  /** Undo whatever hides a lane, and scroll to it. @param {Source} source @param {LanePlace} place */
  reveal(source, place) {
    const key = source.keyOf(place.track);
    if (!this.#rows.rowOfTrack(key)) {
      this.filter.value = "";
      this.#applyFilter();
    }
    this.#rows.reveal(key, place.lane);
    this.#onLayout();
    this.scrollTo(source, place);
  }

  /** @param {Source} source @param {LanePlace} place */
  scrollTo(source, place) {
    const [row, stickyPx] = [this.#rows.rowOfTrack(source.keyOf(place.track)), this.#stickyPx()];
    if (!row || row.topPx < stickyPx) return;
    const topPx = laneTopPx(row, place.lane);
    const { scrollTop, clientHeight } = this.root;
    if (topPx < scrollTop + stickyPx) {
      this.root.scrollTop = topPx - stickyPx - 2 * LANE_PX;
    } else if (topPx + row.lanePx + PADDING_PX > scrollTop + clientHeight) {
      this.root.scrollTop = topPx + row.lanePx + 2 * LANE_PX - clientHeight;
    }
    this.#goal = { source, place, scrollTop: this.root.scrollTop };
  }

  /**
   * Scrolls just enough to show these tracks, or the first if not all fit.
   * @param {Set<string>} keys @param {boolean} [isToTop] instead, puts the first at the top
   */
  scrollToTracks(keys, isToTop = false) {
    const stickyPx = this.#stickyPx();
    const homes = new Set([...keys].map((key) => this.#rows.rowOfTrack(key)));
    const rows = this.#rows.between(stickyPx, Infinity).filter((row) => homes.has(row));
    if (!rows.length) return;
    const [first, last] = [rows[0], rows[rows.length - 1]];
    const { scrollTop, clientHeight } = this.root;
    const neededPx = Math.min(first.topPx - stickyPx, last.topPx + last.heightPx - clientHeight);
    this.root.scrollTop = isToTop ? first.topPx - stickyPx : Math.max(scrollTop, neededPx);
  }

  /** Also those that are not shown yet. @param {string[]} ids of traces */
  expandRanks(ids) {
    const headings = ids.map((key) => ({ key, level: /** @type {const} */ ("rank") }));
    this.#rows.collapse(headings, false);
    this.#onLayout();
  }

  /** Pins or unpins. @param {string} key a track's */
  pin(key) {
    this.#rows.togglePin(key);
    this.#events.onPins(this.#rows.pins);
    this.#onLayout();
    this.root.focus({ preventScroll: true }); // the button is about to go
  }

  close() {
    for (const part of [this.#tiles, this.#hits, this.#readouts]) part.close();
  }

  /** @param {Row} clicked @param {boolean} withSameLevel also toggles all rows of its level */
  #toggle({ key, level }, withSameLevel) {
    const like = this.#rows.all.filter((row) => row.level === level);
    const own = like.filter((row) => row.key === key);
    this.#rows.collapse(withSameLevel ? like : own, !own[0]?.isCollapsed);
    this.#onLayout();
  }

  #applyFilter() {
    this.#rows.filter(this.filter.value);
    this.root.scrollTop = 0;
    this.#onLayout();
  }

  #onLayout() {
    this.#goal = null;
    this.#names.resize(this.#rows.heightPx, this.#stickyPx());
    this.#noMatch.hidden = !this.filter.value || this.#rows.heightPx > 0;
    this.#events.onChange();
  }

  #stickyPx() {
    return stickyHeightPx(this.#rows, this.root.clientHeight);
  }
}
