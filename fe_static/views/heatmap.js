// Exposed communication by rank and step, for more of them than bars could show.

import { context2d, element } from "../dom.js";
import { formatPercent, formatValue } from "../format.js";
import { STATES } from "../timeline/palette.js";
import { Tooltip } from "../timeline/tooltip.js";
import { chartWidthPx, deviceNamer } from "./parts.js";

/** @import {Run, TableRow} from "../types.js" */

const LABEL_HEIGHT_PX = 14;
const LABEL_WIDTH_PX = 110;
const ROW_PX = 20;
const MOST_HEIGHT_PX = 480;

/** @param {Run} run @param {TableRow[]} rows @param {(row: TableRow) => void} open */
export function heatMap(run, rows, open) {
  const shareOf = (/** @type {TableRow} */ row) =>
    row.span_us ? row.exposed_comm_us / row.span_us : 0;
  const most = rows.reduce((largest, row) => Math.max(largest, shareOf(row)), 0);
  if (!most) return [];
  const name = deviceNamer(run, rows);
  const devices = positions(rows.map(name));
  const steps = positions(rows.map((row) => row.step).sort((a, b) => a - b));

  const by = [devices.size > 1 && "rank", steps.size > 1 && "step"].filter(Boolean).join(" and ");
  const heading = `Exposed communication by ${by}`;

  // One pixel of the canvas a cell; CSS stretches it.
  const canvas = element("canvas", { width: steps.size, height: devices.size, role: "img" });
  canvas.ariaLabel = heading;
  const context = context2d(canvas);
  context.fillStyle = STATES[2].css;
  /** @type {Map<string, TableRow>} */
  const cells = new Map();
  for (const row of rows) {
    const [x, y] = [steps.get(row.step) ?? 0, devices.get(name(row)) ?? 0];
    cells.set(`${x} ${y}`, row);
    context.globalAlpha = 0.06 + (0.94 * shareOf(row)) / most;
    context.fillRect(x, y, 1, 1);
  }
  const rowPx = Math.max(1, Math.min(ROW_PX, Math.floor(MOST_HEIGHT_PX / devices.size)));
  canvas.style.height = `${rowPx * devices.size}px`;

  const tooltip = new Tooltip();
  /** @param {MouseEvent} event */
  const rowAt = ({ offsetX, offsetY }) =>
    cells.get(
      `${Math.floor((offsetX / canvas.clientWidth) * steps.size)} ${Math.floor(offsetY / rowPx)}`,
    );
  canvas.onpointerleave = () => tooltip.hide();
  canvas.onpointermove = (event) => {
    const row = rowAt(event);
    if (!row) return tooltip.hide();
    const [exposed, whole] = [row.exposed_comm_us, row.span_us].map((us) => formatValue(us, "us"));
    const title = name(row) + (row.step === null ? "" : ` · step ${row.step}`);
    const detail = `${exposed} exposed in ${whole} (${formatPercent(shareOf(row))})`;
    tooltip.show([title, detail], event.clientX, event.clientY);
  };
  canvas.onclick = (event) => {
    const row = rowAt(event);
    tooltip.hide();
    if (row) open(row);
  };

  const stepNames = [...steps.keys()].map((step) =>
    step === null ? "Whole trace" : `Step ${step}`,
  );
  const scale = element("span", { className: "ramp" });
  scale.style.background = `linear-gradient(to right, transparent, ${STATES[2].css})`;
  const hint = "A rank with less than the others may be the one they wait for.";
  const caption = [
    "0%",
    scale,
    `${formatPercent(most)} of the time. ${devices.size > 1 ? hint : ""}`,
  ];
  return [
    element("h2", {}, heading),
    element("p", { className: "caption" }, ...caption),
    element(
      "div",
      { className: "heat-map" },
      axis([...devices.keys()], Math.ceil(LABEL_HEIGHT_PX / rowPx), "top"),
      canvas,
      element("span"),
      axis(stepNames, Math.ceil((steps.size * LABEL_WIDTH_PX) / chartWidthPx()), "left"),
      tooltip.root,
    ),
  ];
}

/** @template Key @param {Key[]} keys */
function positions(keys) {
  return new Map([...new Set(keys)].map((key, position) => [key, position]));
}

/** @param {string[]} names @param {number} every @param {"top" | "left"} edge */
function axis(names, every, edge) {
  const labels = names.flatMap((name, position) => {
    if (position % every) return [];
    const label = element("span", { title: name }, name);
    label.style[edge] = `${(100 * (position + 0.5)) / names.length}%`;
    return [label];
  });
  return element("div", { className: `axis ${edge}` }, ...labels);
}
