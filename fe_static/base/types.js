// The replies of the routes. docs/api.md says what each field means.

/** @import {Parameters} from "./api.js" */

/**
 * @typedef {object} TraceEntry
 * @property {string} id
 * @property {string} worker
 * @property {number} span
 * @property {number | null} rank
 * @property {boolean} synthetic
 * @property {string} file
 * @property {number} size_bytes
 * @property {string} version
 * @property {"unindexed" | "indexing" | "ready" | "failed"} state
 * @property {number} progress
 * @property {string | null} error
 *
 * @typedef {{name: string, traces: TraceEntry[], first_view?: string}} Run
 * @typedef {{runs: Run[], scanning: boolean, logdirs: string[], notices: string[]}} RunsReply
 * @typedef {Pick<TraceEntry, "state" | "progress" | "error">} IndexStatus
 */

/**
 * @typedef {object} Track
 * @property {number} id
 * @property {string} address the track's name in a URL, stable between releases
 * @property {number} process
 * @property {string} process_name
 * @property {string} name
 * @property {string | null} [role] what a stream is used for, to show after its name
 * @property {string} type a key of KINDS in timeline/kinds/registry.js
 * @property {number} [events]
 * @property {number | null} [device]
 * @property {number} [lanes]
 * @property {number} [main_lane]
 * @property {"track" | "process"} [folds] which of the two starts collapsed
 * @property {number} [min]
 * @property {number} [max]
 * @property {string} [unit] of a counter that is derived from events
 * @property {string} [meaning]
 *
 * @typedef {object} TracksReply
 * @property {string} version
 * @property {number} duration_ns
 * @property {[number, number]} extent_ns
 * @property {number} slices
 * @property {string[]} warnings
 * @property {Track[]} tracks
 */

/**
 * @typedef {{name: string, kind: string}} Label
 * @typedef {Record<"id" | "start_ns" | "duration_ns" | "label", number[]>} Slices
 * @typedef {"pixel" | "count" | "busy_ns" | "longest_id" | "longest_ns" | "label"} BucketKey
 * @typedef {Record<BucketKey, number[]>} Buckets
 * @typedef {{track: number, lane: number, slices: Slices, buckets: Buckets}} LaneSample
 * @typedef {"compute_only_ns" | "overlap_ns" | "exposed_comm_ns" | "exposed_memory_ns"} StateKey
 *
 * @typedef {{version: string, labels: Label[]} & Record<string, any>} WindowReply
 *   also has a list of samples for each kind of track
 */

/**
 * @typedef {Record<"id" | "track" | "lane" | "start_ns" | "duration_ns", number>} EventPosition
 * @typedef {Label & EventPosition} EventOutline
 *
 * @typedef {object} EventExtras
 * @property {string} version
 * @property {string} category
 * @property {[string, string][]} args
 * @property {string | null} raw_args
 * @property {EventOutline | null} parent
 * @property {EventOutline | null} launch
 * @property {EventOutline[]} launched
 * @property {number} launched_count
 * @property {EventOutline[]} flows_in
 * @property {EventOutline[]} flows_out
 *
 * @typedef {EventOutline & EventExtras} EventReply
 */

/**
 * @typedef {{name: string, unit: string | null, meaning: string}} Column
 * @typedef {string | number | boolean | string[] | number[] | null} Cell
 * @typedef {{code: string, severity: "info" | "warning", text: string}} Note
 * @typedef {Record<string, any>} TableRow its columns depend on the view
 *
 * @typedef {object} TableReply
 * @property {Column[]} columns
 * @property {TableRow[]} rows
 * @property {number} total
 * @property {number} unfiltered
 * @property {string[]} empty
 * @property {Note[]} notes
 * @property {string[]} errors
 * @property {number} pending
 */

/**
 * @typedef {object} TimelineTarget on the timeline
 * @property {string} traceId
 * @property {number} [eventId]
 * @property {number | null} [device] a GPU's number, or null for the CPU
 * @property {{startNs: number, endNs: number}} [span]
 */

/**
 * @typedef {object} Context
 * @property {Run} run
 * @property {Run[]} runs
 * @property {TraceEntry | undefined} trace the one chosen in the toolbar
 * @property {Parameters} parameters sent with each table; a `trace` of "" asks for the whole run
 * @property {(view: string, parameters?: Parameters, signal?: AbortSignal) => Promise<TableReply | null>} table
 *   null on failure, which the page then shows
 * @property {(route: string, parameters: Parameters, signal?: AbortSignal) => Promise<any>} get
 *   like api.js's, but leaving the page aborts it too
 * @property {(row: TableRow) => void} open shows the row's place on the timeline
 *
 * @typedef {(context: Context) => Promise<Node[]>} Chart
 */

export {};
