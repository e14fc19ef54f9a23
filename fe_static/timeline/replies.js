// The parameters and replies of the timeline's routes, beyond those in ../types.js.
//
// Every route takes `trace`, a trace's id, and answers as `tracks` does while that is not indexed.
// Times are whole ns from that trace's own origin. `tracks` is a comma-separated list of TRACK or
// TRACK:FIRST-LAST, as for `window`; without it, all are meant.

/** @import {EventOutline, EventReply, Note, Track, TracksReply} from "../base/types.js" */

/**
 * `tracks` also gives the steps, in time order. A stream's track has a `role`, such as "compute"
 * or "communication (mesh_tp)": show it after the name, and let the filter match it.
 * @typedef {Record<"number" | "id" | "start_ns" | "end_ns", number>} Step
 * @typedef {TracksReply & {rank: number | null, steps: Step[], exported_ns: number[] | null, counters?: DerivedTrack[]}} TracksAndSteps
 *   `exported_ns` is the window that an export was cut from. Outside it, most events are missing.
 *   With `with_counters=1` it has the tracks of `counters` too, if they are worked out already.
 */

/**
 * `counters?trace=`: the counters that are derived from events: memory, GPU utilisation and queue
 * length. The first call reads the whole trace, so draw `tracks` without waiting for it. Their ids
 * follow those of `tracks`, each goes last in its `process`, and `window` samples them as it does
 * any counter.
 * @typedef {Track & {unit: "bytes" | "%" | "count", meaning: string}} DerivedTrack
 * @typedef {{version: string, tracks: DerivedTrack[]}} CountersReply
 */

/**
 * `minimap?trace=&pixels=[&start_ns=&end_ns=]`, by default over the trace's duration. Each list
 * has the share of each pixel, from 0 to 1; those of several devices are averaged.
 * @typedef {object} MinimapReply
 * @property {string} version
 * @property {number} start_ns
 * @property {number} end_ns
 * @property {number[]} host of the busiest host thread
 * @property {number[]} compute with or without communication beside it
 * @property {number[]} exposed_comm
 * @property {number[]} exposed_memory
 */

/**
 * A search ignores case and looks at whole names. With `regex` 1 the query is an RE2 pattern, and
 * a bad one gets a 400 whose message can be shown as it is.
 *
 * `search?trace=&query=[&regex=&direction=&id=&time_ns=&tracks=]` counts the hits, and finds the
 * "next" or "previous" one from event `id`, or else from `time_ns`; with neither, the first or the
 * last. "next" includes a hit that starts at `time_ns`. Hits are ordered by start, then by id.
 * @typedef {object} SearchReply
 * @property {string} version
 * @property {number} count
 * @property {{track: number, count: number}[]} tracks those with hits
 * @property {EventOutline | null} hit null only if there is none at all
 * @property {number | null} index the hit's place among all, from 0
 * @property {boolean} wrapped the search continued from the other end of the trace
 *
 * `hits?trace=&query=&start_ns=&end_ns=&pixels=[&regex=&tracks=&by=]` samples them as `window`
 * does. `by` is "lane" by default; "track" merges a track's lanes, and "trace" merges all.
 * @typedef {object} HitsRow
 * @property {number | null} track null where they are merged
 * @property {number | null} lane null where they are merged
 * @property {number[]} pixel those in which a hit starts, and 0 if one reaches in from before
 * @property {number[]} count the hits that start there
 * @property {number[]} id the one of those, or the one that reaches in, that starts last in its lane
 * @property {number[]} start_ns its start
 * @property {number[]} end_ns its end: mark the pixel, and on to here
 *
 * @typedef {{version: string, pixels: number, rows: HitsRow[]}} HitsReply
 */

/**
 * `event?trace=&id=` also explains the event.
 * @typedef {{kind: "launch" | "backward" | "flow", from: EventOutline, to: EventOutline}} Arrow
 * @typedef {object} StackFrame
 * @property {string} function
 * @property {string | null} file
 * @property {number | null} line
 * @property {EventOutline | null} event null where the stack was an argument
 *
 * @typedef {object} Explanation
 * @property {Record<"previous" | "next" | "above" | "below", EventOutline | null>} neighbours
 *   previous and next are in its lane; above holds it, and below is the first that it holds
 * @property {Arrow[]} arrows all to draw for this selection
 * @property {EventOutline | null} cause where `[` goes
 * @property {EventOutline | null} effect where `]` goes
 * @property {number | null} launch_delay_ns from the end of the launch call to the start
 * @property {EventOutline[]} operators those that contain it or its launch, innermost first
 * @property {{of: EventOutline, shapes: string[]} | null} inputs each such as "float[8, 64]"
 * @property {EventOutline | null} forward the operator whose backward pass this is part of
 * @property {string[]} modules those of `stack`, outermost first
 * @property {StackFrame[]} stack innermost first
 * @property {boolean} stack_is_of_forward it is borrowed from `forward`
 * @property {{operators: string[], shapes: string[]} | null} captured for work that a CUDA graph
 *   replayed, what its capture trace says; operators are innermost first
 * @property {boolean} is_collective if so, `collective` finds it on the other ranks
 *
 * @typedef {EventReply & Explanation} ExplainedEvent
 */

/**
 * `range?trace=&start_ns=&end_ns=[&tracks=&sort=&limit=]`: slices are clipped to the range. `sort`
 * is `self_ns` (the default), `total_ns` or `count`, largest first, and `limit` is 100 by default.
 * @typedef {object} NameTotals
 * @property {string} name
 * @property {string} kind
 * @property {number} count
 * @property {number} total_ns a name nested in itself counts once
 * @property {number} self_ns
 * @property {EventOutline} longest
 *
 * @typedef {"compute_only_ns" | "overlap_ns" | "exposed_comm_ns" | "exposed_memory_ns" | "idle_ns"} Part
 * @typedef {{device: number | null, name: string} & Record<Part, number>} Breakdown
 *   sums to as much of the range as lies within the trace
 *
 * @typedef {object} RangeReply
 * @property {string} version
 * @property {number} count of all events in the range on those tracks
 * @property {number} names how many there are; `rows` has the first `limit`
 * @property {NameTotals[]} rows
 * @property {Breakdown[]} overlap of the devices that own those tracks; of all, if none does
 * @property {boolean} can_export it holds something, and is small enough for `export`
 * @property {string} export_command the `tbtrace export` that writes the same window
 */

/**
 * `alignment?trace=&traces=ID,ID`: the axis is the time of `trace`, and a time of another is on it
 * at time + `offset_ns`. `traces` are of the same run. The reply has `trace` first, then those.
 * @typedef {object} Alignment
 * @property {string} trace
 * @property {string} label such as "rank 3"
 * @property {number} offset_ns
 * @property {"reference" | "clock" | "collectives" | "start"} method
 * @property {number | null} clock_error_ns how far its clock is ahead, if collectives tell
 * @property {string} explanation a sentence for the user
 *
 * @typedef {{version: string, traces: Alignment[], pending: number}} AlignmentReply
 *   `pending` counts the run's traces that are not indexed yet; they are left out
 */

/**
 * `collective?trace=&id=[&traces=ID,ID]`: one collective on every rank that took part.
 * @typedef {object} Arrival
 * @property {string} trace
 * @property {string} label
 * @property {number} id
 * @property {number} start_ns in its own trace's time
 * @property {number} duration_ns
 * @property {number} wait_ns its duration minus the shortest
 * @property {EventOutline | null} event only for `trace` and `traces`
 *
 * @typedef {object} CollectiveReply
 * @property {string} version
 * @property {Arrival[]} arrivals by rank; empty if it is matched with no other
 * @property {Arrival | null} last the last to arrive
 * @property {boolean} inferred matched by order, because the traces have no sequence numbers
 * @property {number} pending
 */

/**
 * `path?trace=&start_ns=&end_ns=&pixels=[&traces=ID:OFFSET_NS,ID:OFFSET_NS]`: the critical path of
 * the capture that `trace` belongs to, where it runs on those traces. Times are on the axis, and a
 * `trace` in the reply is a position in its `traces`. The first call replays the job.
 * @typedef {{trace: number, track: number | null, time_ns: number}} HopEnd no track if not shown
 *
 * @typedef {object} PathReply
 * @property {string} version
 * @property {number} pending while any of the run's traces is not indexed, the lists are empty
 * @property {{id: string, path_ns: number, host_ns: number}[]} traces all of the capture, with
 *   their time on the path, and how much of that is host code
 * @property {{trace: number, tracks: number[], start_ns: number[], end_ns: number[]}[]} runs
 *   for each thread or stream, the runs of pixels that the path touches
 * @property {[HopEnd, HopEnd][]} hops where it changes track; from each track, one in a few pixels
 * @property {Note[]} notes
 *
 * `slack?trace=&id=`: how much later the event could end before the steps take longer.
 * @typedef {{version: string, pending: number, slack_ns: number | null}} SlackReply
 */

// `export?trace=&start_ns=&end_ns=[&tracks=]` is a download: link to its `routeUrl`.

/**
 * What the panels need of a trace on the timeline.
 * @typedef {{id: string, label: string, tracks: Track[], offsetNs?: number}} ShownTrace
 */

export {};
