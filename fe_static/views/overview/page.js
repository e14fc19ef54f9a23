// The first screen. The headline, the ranks and the findings are of the whole run, and come from
// summaries. The figures and the steps are of the chosen trace.

import { loadedTable } from "../table.js";
import { breakdownCharts } from "./breakdown.js";
import { figures } from "./figures.js";
import { findingList } from "./findings.js";
import { PARTS } from "./parts.js";

/** @import {Chart, PageSpec} from "../page.js" */
/** @import {TableOptions} from "../table.js" */

const PART_HEADINGS = Object.fromEntries(PARTS.map(({ column, heading }) => [column, heading]));
const DEVICE_HEADINGS = {
  device: "GPU",
  sms: "SMs",
  sm_efficiency_pct: "SM efficiency",
  tensor_core_pct: "Tensor Cores",
};

/** @param {TableOptions} options @returns {Chart} */
function ofChosenTrace(options) {
  return async (context) => {
    const table = await loadedTable(
      { ...options, parameters: { trace: context.trace?.id ?? "" } },
      context,
    );
    return table.hasChildNodes() ? [table] : [];
  };
}

/** @type {PageSpec} */
export const OVERVIEW = {
  lead: "overview",
  isScoped: true,
  urlKeys: ["trace"],
  styles: ["views/overview/overview.css"],
  sections: [
    figures,
    breakdownCharts,
    findingList,
    { view: "steps", title: "Each step", hidden: ["start_us"], headings: PART_HEADINGS, pageRows: 10 },
    ofChosenTrace({ view: "devices", title: "Devices", headings: DEVICE_HEADINGS }),
  ],
};
