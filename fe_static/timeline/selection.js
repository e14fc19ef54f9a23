// The selected event: fetches it, shows its details, and brings it on screen.

import { get, messageOf, NotReady } from "../api.js";
import { Details } from "./details.js";
import { widen } from "./viewport.js";

/** @import {EventOutline, EventReply, TracksReply} from "../types.js" */
/** @import {Span} from "./viewport.js" */

/**
 * @typedef {object} Stage what a selection needs of its timeline
 * @property {() => Span} span
 * @property {(span: Span) => void} moveTo
 * @property {(event: EventOutline) => void} scrollTo
 * @property {() => void} onChange
 * @property {() => void} onStale the file has changed, and its ids with it
 */

export class Selection {
  /** @type {EventOutline | null} */
  event = null;
  #traceId;
  #version;
  #tracks;
  #stage;
  #details;
  #request = new AbortController();
  #isSelected = Promise.resolve(false);

  /** @param {string} traceId @param {TracksReply} trace @param {Stage} stage */
  constructor(traceId, trace, stage) {
    this.#traceId = traceId;
    this.#version = trace.version;
    this.#tracks = trace.tracks;
    this.#stage = stage;
    this.#details = new Details({
      follow: (event) => this.#follow(event),
      frame: () => this.frame(),
      close: () => this.select(null),
    });
    this.root = this.#details.root;
  }

  close() {
    this.#request.abort();
  }

  /** @param {number | null} id */
  select(id) {
    this.#request.abort();
    this.#request = new AbortController();
    this.#isSelected = this.#load(id, this.#request.signal);
  }

  /** Fill the screen with the selection, once it has arrived. */
  async frame(margin = 0.1) {
    if (!(await this.#isSelected) || !this.event) return;
    const { start_ns: startNs, duration_ns: durationNs } = this.event;
    const shown = this.#stage.span();
    // An instant has no length to frame, so come ten times closer.
    const aroundNs = durationNs ? 0 : (shown.endNs - shown.startNs) / 20;
    const span = { startNs: startNs - aroundNs, endNs: startNs + durationNs + aroundNs };
    this.#stage.scrollTo(this.event);
    this.#stage.moveTo(widen(span, durationNs ? margin : 0));
  }

  /** @param {number | null} id @param {AbortSignal} signal */
  async #load(id, signal) {
    /** @type {EventReply | null} */
    let event = null;
    try {
      if (id !== null) event = await get("event", { trace: this.#traceId, id }, signal);
      if (event && event.version !== this.#version) return this.#giveUp();
      if (event) this.#details.show(event, { id: this.#traceId, label: "", tracks: this.#tracks });
      else this.#details.hide();
    } catch (error) {
      if (signal.aborted) return false;
      if (error instanceof NotReady) return this.#giveUp();
      this.#details.showFailure(messageOf(error));
    }
    this.event = event;
    if (event) this.#stage.scrollTo(event); // the panel may have covered it
    this.#stage.onChange();
    return event !== null;
  }

  #giveUp() {
    this.#stage.onStale();
    return false;
  }

  /** Select a linked event, and pan to it if it is off screen. @param {{id: number}} linked */
  async #follow(linked) {
    this.select(linked.id);
    if (!(await this.#isSelected) || !this.event) return;
    const event = this.event;
    const { startNs, endNs } = this.#stage.span();
    if (event.start_ns < endNs && event.start_ns + event.duration_ns > startNs) return;
    const shiftNs = event.start_ns - startNs - (endNs - startNs) / 4;
    this.#stage.moveTo({ startNs: startNs + shiftNs, endNs: endNs + shiftNs });
  }
}
