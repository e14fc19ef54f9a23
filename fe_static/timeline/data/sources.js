// The traces on the axis: the one chosen in the toolbar, which is the time reference, and other ranks.

import { getWhenReady, messageOf, sleep } from "../../base/api.js";
import { rankLabel, Source } from "./source.js";

/** @import {Run, TraceEntry} from "../../base/types.js" */
/** @import {AlignmentReply, CountersReply, TracksAndSteps} from "../replies.js" */

export const MAX_RANKS = 64;
const POLL_MS = 400;

export class Sources {
  /** In the run's order. @type {Source[]} */
  shown;
  /** The ids of the other traces, shown or still loading. @type {string[]} */
  wanted = [];
  /** Error messages, keyed by what is missing. @type {Map<string, string>} */
  problems = new Map();
  isAdding = false;
  /** Resolves when the derived counters of those shown have come, or failed to. @type {Promise<unknown>} */
  countersLoaded;
  #countersDue = 0;
  #adding = new AbortController();
  #events;
  #closed;

  /**
   * @param {Run} run
   * @param {TraceEntry} entry
   * @param {TracksAndSteps} facts
   * @param {{onChange(): void, onTracks(): void, onStale(): void}} events
   * @param {AbortSignal} closed
   */
  constructor(run, entry, facts, events, closed) {
    this.run = run;
    this.#events = events;
    this.#closed = closed;
    this.anchor = new Source(entry, facts, events.onStale);
    this.shown = [this.anchor];
    this.countersLoaded = this.#addCounters(this.anchor);
    closed.addEventListener("abort", () => this.#adding.abort());
  }

  get isBusy() {
    return this.isAdding || this.#countersDue > 0;
  }

  /** @param {string} id */
  find(id) {
    return this.shown.find((source) => source.id === id);
  }

  /** How many of these keys name no track. @param {Set<string>} keys */
  countUnknown(keys) {
    const known = this.shown.flatMap((each) => each.tracks.map(({ id }) => each.keyOf(id)));
    return keys.size - known.filter((key) => keys.has(key)).length;
  }

  /** @param {Run} run @param {boolean} isForced what is missing is tried again */
  update(run, isForced) {
    const [before, versions] = [this.run, run].map(
      ({ traces }) => new Map(traces.map(({ id, version }) => [id, version])),
    );
    this.run = run;
    // A link can be opened before the scan of the logdir has found all its ranks.
    const hasChanged = this.wanted.some((id) => before.get(id) !== versions.get(id));
    const isIncomplete = !this.isAdding && this.shown.length <= this.wanted.length;
    if (hasChanged || (isForced && isIncomplete)) this.show(this.wanted);
    // The run list can be out of date, so check the version with the trace itself.
    for (const source of this.shown) {
      if (versions.has(source.id) && versions.get(source.id) !== source.facts.version)
        source.request("tracks", {}, this.#closed).catch(() => {});
    }
  }

  /** Shows exactly these traces beside the anchor. @param {string[]} ids */
  async show(ids) {
    this.#adding.abort();
    this.#adding = new AbortController();
    const { signal } = this.#adding;
    this.wanted = [...new Set(ids)].filter((id) => id !== this.anchor.id).slice(0, MAX_RANKS - 1);
    for (const key of this.problems.keys()) if (key.startsWith("rank")) this.problems.delete(key);
    this.isAdding = true;
    this.#events.onChange();
    const entries = this.run.traces.filter(({ id }) =>
      [this.anchor.id, ...this.wanted].includes(id),
    );
    if (entries.length <= this.wanted.length)
      this.problems.set("ranks", "Some of the chosen ranks are not in this run.");
    const opened = await Promise.all(entries.map((e) => this.find(e.id) ?? this.#open(e, signal)));
    const aligned = await this.#align(
      opened.filter((source) => source !== null),
      signal,
    );
    if (signal.aborted) return;
    const added = aligned.filter((source) => !this.shown.includes(source));
    this.shown = aligned;
    this.isAdding = false;
    this.countersLoaded = Promise.all([this.countersLoaded, this.#addCounters(...added)]);
    this.#events.onTracks();
  }

  /** Waits for its index. @param {TraceEntry} entry @param {AbortSignal} signal */
  async #open(entry, signal) {
    try {
      const parameters = { trace: entry.id, with_counters: 1 };
      const facts = await getWhenReady("tracks", parameters, signal, undefined, POLL_MS);
      return new Source(entry, facts, this.#events.onStale);
    } catch (error) {
      const problem = `${rankLabel(entry)} is left out: ${messageOf(error)}`;
      if (!signal.aborted) this.problems.set(`rank ${entry.id}`, problem);
      return null;
    }
  }

  /** Returns the sources that could be aligned. @param {Source[]} sources @param {AbortSignal} signal */
  async #align(sources, signal) {
    const others = sources.filter((source) => source !== this.anchor);
    if (!others.length) return [this.anchor];
    const traces = others.map(({ id }) => id).join();
    try {
      for (;;) {
        /** @type {AlignmentReply} */
        const reply = await this.anchor.request("alignment", { traces }, signal);
        const alignments = new Map(reply.traces.map((each) => [each.trace, each]));
        const aligned = sources.filter(({ id }) => alignments.has(id));
        if (aligned.length === sources.length || !reply.pending) {
          for (const source of aligned) source.alignment = alignments.get(source.id) ?? null;
          return aligned;
        }
        await sleep(POLL_MS);
      }
    } catch (error) {
      if (!signal.aborted)
        this.problems.set("ranks", `The ranks could not be aligned: ${messageOf(error)}`);
      return [this.anchor];
    }
  }

  /** One trace at a time, as each may take the server a while. @param {Source[]} sources */
  async #addCounters(...sources) {
    const lacking = sources.filter(({ facts }) => !facts.counters);
    if (!lacking.length) return;
    this.#countersDue++;
    for (const source of lacking) {
      try {
        /** @type {CountersReply} */
        const { tracks } = await source.request("counters", {}, this.#closed);
        source.addTracks(tracks);
        this.#events.onTracks();
      } catch (error) {
        if (this.#closed.aborted) return;
        this.problems.set("counters", `Some counter tracks are missing: ${messageOf(error)}`);
      }
    }
    this.#countersDue--;
    this.#events.onChange();
  }
}
