// Allocated and reserved memory over time. Brushing a range of it narrows the whole page.

import { element, fill, linkButton, svg } from "../../base/dom.js";
import { formatBytes, formatDuration, formatExactTime } from "../../base/format.js";
import { navigate, scopeToRange } from "../../base/navigation.js";
import { STATES } from "../../base/palette.js";
import { rulerTicks } from "../../base/ticks.js";
import { Scale } from "../../base/viewport.js";
import { Brush } from "../../charts/brush.js";
import { chartWidthPx, gridLine, legend, svgChart } from "../../charts/layout.js";
import { levelPath, levelsBetween, sizeTicks } from "./levels.js";

/** @import {Chart, TableRow} from "../../base/types.js" */
/** @import {Span} from "../../base/viewport.js" */
/** @import {Listeners} from "../../charts/brush.js" */

const [LEFT_PX, RIGHT_PX, HEIGHT_PX, STRIP_PX, AXIS_PX] = [64, 30, 220, 32, 22];
const MAX_STEP_LINES = 60;
const LEVELS = [
  { level: "allocated", name: "Allocated", css: STATES[0].css },
  { level: "reserved", name: "Reserved", css: STATES[1].css },
];
const HINT = "Drag to narrow the page to a range · or Shift ← → and Enter · Esc shows all";

/** Selecting a range rebuilds the page, and the new chart should then get the keyboard focus. */
let wantsFocus = false;

/** @type {Chart} */
export async function memoryCurve({ table, get, open, parameters, trace }) {
  const { step, start_us, end_us, ...ofWhole } = parameters;
  const isPart = step !== undefined || start_us !== undefined;
  const [curve, devices, steps, whole] = await Promise.all([
    table("memory-curve"),
    table("memory"),
    table("step-list"),
    isPart && get("table", { view: "memory-curve", ...ofWhole }).catch(() => null),
  ]);
  if (!curve?.rows.length || !devices?.rows.length) return [];
  const { rows } = curve;
  const span = spanOf(rows);
  const plot = new MemoryPlot(rows, HEIGHT_PX, AXIS_PX);
  plot.drawAxes();
  if (steps && steps.total <= MAX_STEP_LINES) plot.drawSteps(steps.rows);
  plot.drawLevels();

  const readout = element("output", {}, HINT);
  const showAll = () => navigate({ range: null, step: null });
  const brush = plot.brush({
    onHover(part, isRange) {
      const text = part && describe(levelsBetween(rows, part), part, isRange);
      fill(readout, text || HINT);
    },
    onEscape() {
      wantsFocus = isPart;
      if (isPart) showAll();
    },
  });
  plot.drawPeak(devices.rows[0], open);
  const key = legend(LEVELS.filter(({ level }) => rows[0][`${level}_last_bytes`] !== null));
  key.append(readout);
  if (wantsFocus) requestAnimationFrame(() => brush.focus());
  wantsFocus = false;

  const lengthUs = (span.endNs - span.startNs) / 1000;
  const onTimeline = () =>
    open({ file: trace?.file, start_us: rows[0].start_us, span_us: lengthUs });
  const header = element(
    "header",
    {},
    element("h2", {}, "Over time"),
    linkButton("Show on the timeline", onTimeline),
    isPart && linkButton("Whole trace", showAll),
  );
  return [header, key, plot.root, ...(whole ? [strip(whole.rows, span)] : [])];
}

/** The whole trace, with the part that the page is about. @param {TableRow[]} rows @param {Span} part */
function strip(rows, part) {
  const plot = new MemoryPlot(rows, STRIP_PX, 0);
  plot.drawLevels();
  const [x, endPx] = [plot.scale.xPx(part.startNs), plot.scale.xPx(part.endNs)];
  const width = Math.max(1, endPx - x);
  plot.area.append(svg("rect", { class: "part", x, width, height: STRIP_PX }));
  plot.brush({ onHover() {}, onEscape() {} });
  plot.root.ariaLabel = "Memory over the whole trace";
  return plot.root;
}

class MemoryPlot {
  #rows;
  #heightPx;
  #ticks;

  /** @param {TableRow[]} rows @param {number} heightPx @param {number} axisPx above and below */
  constructor(rows, heightPx, axisPx) {
    this.#rows = rows;
    this.#heightPx = heightPx;
    this.#ticks = sizeTicks(rows);
    this.scale = new Scale(spanOf(rows), chartWidthPx() - LEFT_PX - RIGHT_PX);
    this.area = svg("g", { transform: `translate(${LEFT_PX} ${axisPx / 2})` });
    this.root = svgChart("memory-curve", heightPx + 1.5 * axisPx);
    Object.assign(this.root, { role: "application", ariaLabel: "Memory over time" });
    this.root.append(this.area);
  }

  yPx = (/** @type {number} */ bytes) => {
    const [min, max] = [this.#ticks[0], this.#ticks[this.#ticks.length - 1]];
    return (this.#heightPx * (max - bytes)) / (max - min);
  };

  drawAxes() {
    for (const bytes of this.#ticks)
      this.area.append(...gridLine(bytes, "bytes", this.yPx(bytes), 0, this.scale.widthPx));
    const { baseNs, ticks } = rulerTicks(this.scale);
    const y = this.#heightPx + 16;
    for (const { xPx, text } of ticks.filter((tick) => !baseNs || tick.xPx > 60)) {
      this.area.append(svg("text", { x: xPx, y, "text-anchor": "middle" }, text));
    }
    if (baseNs) this.area.append(svg("text", { x: -LEFT_PX, y }, `${formatExactTime(baseNs)} +`));
  }

  /** @param {TableRow[]} steps */
  drawSteps(steps) {
    for (const { step, start_us, span_us } of steps) {
      const x = this.scale.xPx(1000 * start_us);
      this.area.append(svg("line", { x1: x, x2: x, y2: this.#heightPx }));
      const fits = (1000 * span_us) / this.scale.nsPerPx > 60;
      if (fits) this.area.append(svg("text", { x: x + 3, y: -2 }, `Step ${step}`));
    }
  }

  drawLevels() {
    for (const { level, css } of [...LEVELS].reverse()) {
      if (this.#rows[0][`${level}_last_bytes`] === null) continue;
      const d = levelPath(this.#rows, level, this.scale, this.yPx);
      const under = { d: `${d}V${this.yPx(0)}H0Z`, fill: css, class: `under ${level}` };
      this.area.append(svg("path", under), svg("path", { d, stroke: css }));
    }
  }

  /** @param {TableRow} device @param {(row: TableRow) => void} open */
  drawPeak(device, open) {
    const { start_us, peak_allocated_bytes: bytes } = device;
    const title = svg(
      "title",
      {},
      `The peak is ${formatBytes(bytes)}. Click to see it on the timeline.`,
    );
    const [cx, cy] = [this.scale.xPx(1000 * start_us), this.yPx(bytes)];
    const dot = svg("circle", { cx, cy, r: 4 }, title);
    dot.onpointerdown = (event) => event.stopPropagation();
    dot.onclick = () => open(device);
    this.area.append(dot);
  }

  /** @param {Omit<Listeners, "onChoose">} listeners */
  brush(listeners) {
    const onChoose = (/** @type {Span} */ part, /** @type {boolean} */ isByKeys) => {
      wantsFocus = isByKeys;
      scopeToRange(Math.floor(part.startNs), Math.ceil(part.endNs));
    };
    new Brush(this.root, this.area, this.scale, this.#heightPx, { ...listeners, onChoose });
    return this.root;
  }
}

/** @param {TableRow[]} rows @returns {Span} */
function spanOf(rows) {
  const startNs = 1000 * rows[0].start_us;
  return { startNs, endNs: Math.max(startNs + 1, 1000 * rows[rows.length - 1].end_us) };
}

/** @param {ReturnType<typeof levelsBetween>} levels @param {Span} part @param {boolean} isRange */
function describe(levels, { startNs, endNs }, isRange) {
  const sizes = Object.entries(levels).map(([level, bounds]) => {
    return `${[...new Set(bounds.map(formatBytes))].join(" to ")} ${level}`;
  });
  const [start, length] = [startNs, endNs - startNs].map(formatDuration);
  return `${isRange ? `${length} from` : "At"} ${start}: ${sizes.join(", ")}`;
}
