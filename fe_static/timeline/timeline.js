// The timeline of one trace. On every change it redraws from what has been loaded.

import { element, fill } from "../dom.js";
import { formatCount, formatDuration, formatExactTime } from "../format.js";
import { isOnScreen, readUrlState, writeUrlState } from "../host.js";
import { listen } from "./input.js";
import { TileLoader } from "./loader.js";
import { markAt } from "./marks.js";
import { RowNames } from "./names.js";
import { WindowOverlap } from "./overlap.js";
import { Painter, paintRuler } from "./painter.js";
import { readTheme } from "./palette.js";
import { LANE_PX, Rows } from "./rows.js";
import { Selection } from "./selection.js";
import { rulerTicks } from "./ticks.js";
import { tilesFor } from "./tiles.js";
import { describePoint, Tooltip } from "./tooltip.js";
import { confine, pan, Scale, widen, zoom } from "./viewport.js";

/** @import {Place, TracksReply} from "../types.js" */
/** @import {Point} from "./input.js" */
/** @import {Frame} from "./painter.js" */
/** @import {Span} from "./viewport.js" */

const LOAD_BEYOND_PX = 100;
const SAVE_AFTER_MS = 300; // browsers limit how often the URL may change
const HINT = "Wheel or W S zooms · drag or A D pans · click selects · F frames · 0 shows all";

export class Timeline {
  #plot = element("canvas", { className: "plot", role: "img", ariaLabel: "Slices over time" });
  #ruler = element("canvas");
  #base = element("span");
  #status = element("span");
  #scroller = element("div", { className: "scroller", tabIndex: 0, ariaLabel: "Tracks" });
  #names = new RowNames((key) => {
    this.#rows.toggle(key);
    this.#redraw();
  });
  #tooltip = new Tooltip();
  #painter = new Painter(this.#plot);
  #theme = readTheme();
  #closed = new AbortController();
  root = element("div", { className: "timeline", ariaBusy: "true" });

  #trace;
  #rows;
  #loader;
  #overlap;
  #selection;
  #whole;
  #bounds;
  #span;
  /** @type {Frame | null} */
  #frame = null;
  /** @type {Point | null} */
  #pointer = null;
  #wasOnScreen = false;
  #isFrameDue = false;
  #saveTimer = 0;

  /** @param {string} traceId @param {TracksReply} trace @param {() => void} onStale */
  constructor(traceId, trace, onStale) {
    this.#trace = trace;
    this.#rows = new Rows(trace.tracks);
    this.#loader = new TileLoader(traceId, trace.version, { onChange: this.#redraw, onStale });
    this.#overlap = new WindowOverlap(traceId, this.#redraw);
    this.#selection = new Selection(traceId, trace, {
      span: () => this.#span,
      moveTo: (span) => this.#moveTo(span),
      scrollTo: (event) => this.#scrollTo(event),
      onChange: this.#redraw,
      onStale,
    });
    this.#whole = widen({ startNs: 0, endNs: trace.duration_ns }, 0.005);
    this.#bounds = widen({ startNs: trace.extent_ns[0], endNs: trace.extent_ns[1] }, 0.02);
    const saved = readUrlState("window")?.match(/^(-?\d+)_(-?\d+)$/);
    this.#span = confine(
      saved ? { startNs: +saved[1], endNs: +saved[2] } : this.#whole,
      this.#bounds,
    );

    fill(this.#scroller, this.#names.root, this.#plot);
    fill(
      this.root,
      element("div", { className: "ruler" }, this.#base, this.#ruler),
      this.#scroller,
      this.#selection.root,
      element("footer", {}, this.#status, element("span", { className: "hint" }, HINT)),
      this.#tooltip.root,
    );
    this.#listen();
  }

  /** Show what a row of a table stands for. @param {Place} place */
  goTo({ span, eventId, device }) {
    // The host's threads come first, and may fill the screen.
    const overlaps = this.#trace.tracks.filter(({ type }) => type === "overlap");
    const track = overlaps.find((each) => each.device === device);
    if (track) this.#scrollTo({ track: track.id, lane: 0 });
    if (span) this.#moveTo(widen(span, eventId === undefined ? 0.01 : 0.5));
    this.#selection.select(eventId ?? null);
    if (!span) this.#selection.frame(2); // wide, to show what led up to it
  }

  close() {
    this.#closed.abort();
    this.#selection.close();
    this.#loader.want([], []);
    this.#overlap.close();
    clearTimeout(this.#saveTimer);
  }

  #listen() {
    const { signal } = this.#closed;
    const widthPx = () => this.#frame?.scale.widthPx ?? 1;
    /** @type {import("./input.js").Moves} */
    const moves = {
      zoom: (factor, xPx) =>
        this.#moveTo(zoom(this.#span, factor, xPx === null ? 0.5 : xPx / widthPx(), this.#bounds)),
      pan: (rightPx, downPx) => {
        this.#scroller.scrollTop += downPx;
        this.#moveTo(pan(this.#span, rightPx / widthPx(), this.#bounds));
      },
      hover: (point) => {
        this.#pointer = point;
        this.#showTooltip();
      },
      click: (point) => this.#click(point),
      doubleClick: () => this.#selection.frame(),
      keys: {
        KeyF: () => this.#selection.frame(),
        Digit0: () => this.#moveTo(this.#whole),
        Numpad0: () => this.#moveTo(this.#whole),
        Escape: () => this.#selection.select(null),
      },
    };
    listen(this.#plot, this.#scroller, moves, signal);
    this.#scroller.onscroll = this.#redraw;
    const onTheme = () => {
      this.#theme = readTheme();
      this.#redraw();
    };
    addEventListener("themechange", onTheme, { signal });
    const onResize = () => {
      // Keys reach the iframe only while it has the focus, which another of the tabs takes.
      if (isOnScreen() && !this.#wasOnScreen) window.focus();
      this.#wasOnScreen = isOnScreen();
      this.#redraw();
    };
    addEventListener("resize", onResize, { signal }); // also when the pixel ratio changes
    const sizes = new ResizeObserver(this.#redraw);
    sizes.observe(this.#scroller);
    signal.addEventListener("abort", () => sizes.disconnect());
    onResize();
  }

  /** @param {Span} span */
  #moveTo(span) {
    this.#span = confine(span, this.#bounds);
    const window = `${Math.round(this.#span.startNs)}_${Math.round(this.#span.endNs)}`;
    clearTimeout(this.#saveTimer);
    this.#saveTimer = setTimeout(() => writeUrlState({ window }), SAVE_AFTER_MS);
    this.#redraw();
  }

  #redraw = () => {
    if (this.#isFrameDue) return;
    this.#isFrameDue = true;
    this.root.ariaBusy = "true";
    requestAnimationFrame(() => {
      this.#isFrameDue = false;
      if (!this.#closed.signal.aborted) this.#draw();
    });
  };

  #draw() {
    this.#names.root.style.height = `${this.#rows.heightPx}px`;
    const { clientWidth, clientHeight: heightPx, scrollTop: scrollPx } = this.#scroller;
    const widthPx = clientWidth - this.#base.offsetWidth;
    if (widthPx < 1 || heightPx < 1) return;
    const scale = new Scale(this.#span, widthPx);
    const tiles = tilesFor(scale);
    const near = /** @type {const} */ ([
      scrollPx - LOAD_BEYOND_PX,
      scrollPx + heightPx + LOAD_BEYOND_PX,
    ]);
    const isComplete = this.#loader.want(tiles, this.#rows.lanesBetween(...near));
    const { baseNs, ticks } = rulerTicks(scale);
    this.#frame = {
      scale,
      scrollPx,
      heightPx,
      ticks,
      durationNs: this.#trace.duration_ns,
      theme: this.#theme,
      selected: this.#selection.event,
      rows: this.#rows.between(...near),
      lanes: this.#rows.lanesBetween(scrollPx, scrollPx + heightPx).map((lane) => ({
        lane,
        pieces: tiles.flatMap((tile) => this.#loader.cache.pieces(tile, lane.key)),
      })),
    };
    this.#painter.paint(this.#frame);
    paintRuler(this.#ruler, this.#base.offsetHeight, this.#frame);
    const tracks = this.#frame.lanes.map(({ lane }) => lane.track);
    const isExact = this.#overlap.want(this.#span, tracks);
    this.#names.show(this.#frame.rows, this.#overlap.texts);
    this.#base.textContent = baseNs ? `${formatExactTime(baseNs)} +` : "";
    this.#showStatus();
    this.root.ariaBusy = `${!isComplete || !isExact}`;
    this.#showTooltip();
  }

  #showStatus() {
    const { slices, duration_ns: durationNs } = this.#trace;
    const shown = formatDuration(this.#span.endNs - this.#span.startNs);
    const { error } = this.#loader;
    this.#status.className = error ? "error" : "";
    this.#status.textContent = error
      ? `${error} Some of what is drawn is coarse or missing.`
      : `${formatCount(slices, "slice")} in ${formatDuration(durationNs)} · ${shown} on screen`;
  }

  /** @param {Point} point */
  #laneAt({ yPx }) {
    const downPx = yPx + (this.#frame?.scrollPx ?? 0);
    return this.#frame?.lanes.find(
      ({ lane }) => downPx >= lane.topPx && downPx < lane.topPx + lane.heightPx,
    );
  }

  #showTooltip() {
    const [point, frame] = [this.#pointer, this.#frame];
    const under = point && this.#laneAt(point);
    const lines = frame && under && describePoint(under.lane, under.pieces, frame.scale, point.xPx);
    this.#plot.style.cursor = lines && under.lane.track.lanes ? "pointer" : "";
    if (!lines) return this.#tooltip.hide();
    const { left, top } = this.#plot.getBoundingClientRect();
    this.#tooltip.show(lines, left + point.xPx, top + point.yPx);
  }

  /** @param {Point} point */
  #click(point) {
    const under = this.#laneAt(point);
    const mark = under && this.#frame && markAt(under.pieces, this.#frame.scale, point.xPx);
    this.#selection.select(mark?.id ?? null);
  }

  /** @param {{track: number, lane: number}} place */
  #scrollTo({ track, lane }) {
    const topPx = this.#rows.reveal(track, lane);
    this.#names.root.style.height = `${this.#rows.heightPx}px`;
    const { scrollTop, clientHeight } = this.#scroller;
    if (topPx < scrollTop) {
      this.#scroller.scrollTop = topPx - 2 * LANE_PX;
    } else if (topPx + LANE_PX > scrollTop + clientHeight) {
      this.#scroller.scrollTop = topPx + 3 * LANE_PX - clientHeight;
    }
  }
}
