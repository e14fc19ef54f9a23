// One trace on the timeline, and how its time lies on the common axis.

import { get, NotReady } from "../../base/api.js";
import { Scale, shift } from "../../base/viewport.js";

/** @import {Parameters} from "../../base/api.js" */
/** @import {EventOutline, TraceEntry, Track} from "../../base/types.js" */
/** @import {Span} from "../../base/viewport.js" */
/** @import {Alignment, TracksAndSteps} from "../replies.js" */

export class Source {
  /** Null while it is alone on the axis. @type {Alignment | null} */
  alignment = null;
  /** By track id. @type {string[]} */
  #keys = [];
  #onStale;

  /**
   * @param {TraceEntry} entry
   * @param {TracksAndSteps} facts
   * @param {() => void} onStale called when the file has changed, which invalidates its ids
   */
  constructor(entry, facts, onStale) {
    this.id = entry.id;
    this.facts = facts;
    this.label = rankLabel({ ...entry, rank: facts.rank ?? entry.rank });
    /** @type {Track[]} */
    this.tracks = facts.tracks;
    this.#onStale = onStale;
    this.#addKeys(facts.tracks);
    if (facts.counters) this.addTracks(facts.counters);
  }

  get offsetNs() {
    return this.alignment?.offset_ns ?? 0;
  }

  /** For an export, its window on the axis. @returns {Span | null} */
  get exported() {
    const ends = this.facts.exported_ns;
    return ends && shift({ startNs: ends[0], endNs: ends[1] }, this.offsetNs);
  }

  /**
   * Requests a route for this trace. Throws if the reply is about another version of the file.
   * @param {string} route @param {Parameters} parameters @param {AbortSignal} signal
   * @returns {Promise<any>}
   */
  async request(route, parameters, signal) {
    try {
      const reply = await get(route, { trace: this.id, ...parameters }, signal);
      if (reply.version === this.facts.version) return reply;
    } catch (error) {
      if (!(error instanceof NotReady)) throw error;
    }
    this.#onStale();
    throw new Error("The file has changed.");
  }

  /** @param {Track[]} tracks each goes last in its process */
  addTracks(tracks) {
    this.tracks = [...this.tracks, ...tracks].sort((a, b) => a.process - b.process);
    this.#addKeys(tracks);
  }

  /** A track's key, which is unique across traces and is used in the URL. @param {number} trackId */
  keyOf(trackId) {
    return this.#keys[trackId];
  }

  /** @param {EventOutline} event */
  spanOnAxis({ start_ns, duration_ns }) {
    return shift({ startNs: start_ns, endNs: start_ns + duration_ns }, this.offsetNs);
  }

  /** @param {Span} span on the axis */
  ownSpan(span) {
    return shift(span, -this.offsetNs);
  }

  /** @param {Scale} scale the axis's */
  ownScale(scale) {
    return new Scale(this.ownSpan(scale), scale.widthPx);
  }

  /** @param {Track[]} tracks */
  #addKeys(tracks) {
    for (const { id, address } of tracks) this.#keys[id] = `${this.id}.${address}`;
  }
}

/** @param {TraceEntry} entry */
export function rankLabel({ rank, worker }) {
  return rank === null ? worker : `Rank ${rank}`;
}

/** A span as a route takes it: whole, not empty, and never with an exponent. @param {Span} span */
export function spanParameters({ startNs, endNs }) {
  const start = BigInt(Math.round(startNs));
  const end = BigInt(Math.round(endNs));
  return { start_ns: `${start}`, end_ns: `${end > start ? end : start + 1n}` };
}
