// The first screen. The headline, the ranks and the findings are of the whole run. The figures, the
// steps and the kernel classes are of the chosen trace.

import { loadedTable } from "../../widgets/table.js";
import { classChart } from "../roofline/classes.js";
import { breakdownCharts } from "./breakdown.js";
import { figures } from "./figures.js";
import { findingList } from "./findings.js";
import { PARTS } from "./parts.js";

/** @import {Chart} from "../../base/types.js" */
/** @import {PageSpec} from "../page.js" */

const PART_HEADINGS = Object.fromEntries(PARTS.map(({ column, heading }) => [column, heading]));
const DEVICE_HEADINGS = {
  device: "GPU",
  sms: "SMs",
  sm_efficiency_pct: "SM efficiency",
};

/** It reads events, so it covers only the chosen trace. @type {Chart} */
async function deviceTable(context) {
  const parameters = { trace: context.trace?.id ?? "" };
  const options = { view: "devices", title: "Devices", headings: DEVICE_HEADINGS, parameters };
  const table = await loadedTable(options, context);
  return table.hasChildNodes() ? [table] : [];
}

/** @type {PageSpec} */
export const OVERVIEW = {
  notesView: "overview",
  firstTables: ({ trace }) => {
    const of = { trace: trace?.id ?? "" };
    return [["overview"], ["overview", of], ["devices", of], ["summary", of], ["step-chart", of]];
  },
  isPerJob: true,
  isScoped: true,
  urlKeys: ["trace"],
  styles: ["pages/overview/overview.css"],
  sections: [
    figures,
    breakdownCharts,
    findingList,
    classChart,
    {
      view: "steps",
      title: "Each step",
      hidden: ["start_us"],
      headings: PART_HEADINGS,
      pageRows: 10,
    },
    deviceTable,
  ],
};
