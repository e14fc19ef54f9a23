// The pages about communication, each of all the ranks of a run.

import { halving } from "../../base/changes.js";
import { element } from "../../base/dom.js";
import { TableSection } from "../../widgets/table.js";
import { pathColumn, withoutReplay } from "../on_path.js";
import { bandwidthChart } from "./bandwidth.js";
import { overlapBars, stepsChart, stragglerBars } from "./bars.js";

/** @import {Chart, Context, TableRow} from "../../base/types.js" */
/** @import {PageSpec} from "../page.js" */

const NAMES = { operator: "operator" };

/** A change cannot name one call or one size, so a row stands for all of its type. */
const REPLAYED = {
  later: pathColumn(),
  halving: (/** @type {TableRow} */ { collective, name, timed }) =>
    !timed && (collective ?? name) ? [halving("comm", collective ?? name)] : [],
};

const BENCHMARKS = {
  view: "nccl-tests",
  title: "nccl-tests",
  pageRows: 10,
  showsNotes: true,
  isInUrl: true,
};

/**
 * A log of nccl-tests has no steps or times, so it is asked for without the page's scope.
 * @param {Context} context @returns {Context}
 */
function withWholeBenchmarks(context) {
  /** @type {Context["table"]} */
  const table = (view, parameters, signal) => {
    if (view !== BENCHMARKS.view) return context.table(view, parameters, signal);
    const whole = context.get("table", { view, run: context.run.name, ...parameters }, signal);
    return whole.catch(() => context.table(view, parameters, signal)); // which shows the error
  };
  return { ...context, table };
}

/** @type {Chart} */
async function benchmarksTable(context) {
  const section = new TableSection(BENCHMARKS, withWholeBenchmarks(context));
  section.root = element("div"); // the page already puts a chart in a section
  await section.load();
  return [section.root];
}

/** @type {Record<string, PageSpec>} */
export const COMMUNICATION_PAGES = {
  overlap: {
    notesView: "overlap",
    isScoped: true,
    sections: [
      overlapBars,
      stepsChart,
      { view: "exposed", title: "Longest exposed communication", names: NAMES, pageRows: 10 },
      { view: "overlap", title: "Each device", hidden: ["start_us"] },
      { view: "overlap-steps", title: "Each step", hidden: ["start_us"], showsNotesWithRows: true },
    ],
  },
  collectives: {
    notesView: "collective-groups",
    needsNoTrace: true,
    controls: withoutReplay,
    isScoped: true,
    sections: [
      (context) => bandwidthChart(withWholeBenchmarks(context)),
      {
        view: "collective-groups",
        title: "By type, group and size",
        hidden: ["file"],
        ...REPLAYED,
      },
      { view: "tensors", title: "Each tensor", showsNotesWithRows: true },
      {
        view: "collectives",
        title: "Each call",
        names: NAMES,
        hidden: ["name", "seq", "dtype", "caveat", "algbw_gbps"],
        ...REPLAYED,
      },
      benchmarksTable,
    ],
  },
  stragglers: {
    notesView: "stragglers",
    isScoped: true,
    sections: [stragglerBars, { view: "stragglers", title: "Each rank" }],
  },
};
