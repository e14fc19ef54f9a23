// On a page that is scoped to a range: the timeline's figures for it, and how the page's differ.

import { get, isAbort, messageOf } from "../base/api.js";
import { caption, element, errorLine, fill } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { readUrlState } from "../base/host.js";
import { rangeTotals } from "../widgets/range_totals.js";

/** @import {Chart, Context, Track} from "../base/types.js" */
/** @import {RangeSort} from "../widgets/range_totals.js" */

const FIRST_ROWS = 5;
const CUT =
  "These are the timeline's figures: every event that overlaps the range, cut at the range's edges.";

/**
 * @typedef {object} RangeRule for a page that does not cut everything at a range's edges
 * @property {string[]} kinds of the events that it adds up
 * @property {string} counts a sentence that says what the page counts instead
 */

/** @param {RangeRule | undefined} rule @returns {Chart} */
export function rangeFigures(rule) {
  return async (context) => {
    if (context.parameters.end_us === undefined || !context.trace) return [];
    const addresses = readUrlState("range_tracks")?.split(".");
    const chosen = addresses && `the ${formatCount(addresses.length, "track")} that you selected`;
    if (!rule) {
      const text = `This page covers all tracks, and not only ${chosen}.`;
      return chosen ? [element("p", { className: "warning" }, text)] : [];
    }
    const totals = element("div", { className: "range-totals" });
    await loadTotals(totals, context, rule.kinds, addresses);
    const heading = element("h2", {}, `Within the range, on ${chosen ?? "all tracks"}`);
    return [
      heading,
      caption(CUT, "p"),
      totals,
      element("p", { className: "warning" }, rule.counts),
    ];
  };
}

/**
 * @param {HTMLElement} root @param {Context} context @param {string[]} kinds
 * @param {string[] | undefined} addresses of the selected tracks
 */
async function loadTotals(root, context, kinds, addresses) {
  const { trace, parameters, open } = context;
  const [start_ns, end_ns] = [parameters.start_us, parameters.end_us].map((us) =>
    Math.round(1000 * Number(us)),
  );
  const asked = { trace: trace?.id ?? "", start_ns, end_ns, kinds: kinds.join() };
  const load = async (/** @type {RangeSort} */ sort, limit = FIRST_ROWS) => {
    try {
      const tracks = addresses && (await findTracks(asked.trace, addresses));
      const parameters = { ...asked, ...(tracks && { tracks }), sort, limit };
      const reply = tracks === "" ? null : await context.get("range", parameters);
      if (!reply?.count) return fill(root, "No event that this page counts overlaps the range.");
      const sheet = rangeTotals(reply, sort, {
        sortBy: (other) => load(other, limit),
        grow: (more) => load(sort, more),
        follow: ({ id }) => open({ event_id: id }),
      });
      fill(root, ...sheet);
    } catch (error) {
      if (!isAbort(error)) fill(root, errorLine(messageOf(error)));
    }
  };
  await load("self_ns");
}

/** Their ids, as the `range` route takes them. @param {string} trace @param {string[]} addresses */
async function findTracks(trace, addresses) {
  /** @type {{tracks: Track[]}} */
  const { tracks } = await get("tracks", { trace });
  return tracks.flatMap(({ id, address }) => (addresses.includes(address) ? id : [])).join();
}
