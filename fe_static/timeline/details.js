// The panel about the selected event.

import { element, fill, swatch } from "../dom.js";
import { formatCount, formatDuration, formatExactTime, sentenceCase } from "../format.js";
import { lookOf } from "./palette.js";

/** @import {EventOutline, EventReply} from "../types.js" */
/** @import {ShownTrace} from "./replies.js" */
/** @typedef {[string, Node | string | null]} Fact */

export class Details {
  root = element("section", { className: "details", ariaLabel: "Details", hidden: true });
  /** @type {ShownTrace} */
  #trace = { id: "", label: "", tracks: [] };
  #actions;

  /**
   * `follow` selects an event and brings it on screen. It can be of a trace that is not shown.
   * @param {{follow(event: {id: number}, traceId: string): void, frame(): void, close(): void}} actions
   */
  constructor(actions) {
    this.#actions = actions;
  }

  hide() {
    this.root.hidden = true;
  }

  /** @param {string} cause */
  showFailure(cause) {
    this.root.hidden = false;
    const heading = element("h2", {}, "This event could not be read");
    fill(
      this.root,
      element("header", {}, heading, this.#closeButton()),
      element("p", { className: "error", role: "alert" }, cause),
    );
  }

  /**
   * It asks `collective` for the other ranks itself.
   * @param {EventReply} event the reply of `event`
   * @param {ShownTrace} trace
   */
  show(event, trace) {
    this.#trace = trace;
    const look = lookOf(event);
    const hasArgs = event.args.length > 0 || event.raw_args;
    this.root.hidden = false;
    fill(
      this.root,
      element(
        "header",
        {},
        swatch(look.css),
        element("h2", {}, look.text),
        element("button", { onclick: this.#actions.frame, title: "F" }, "Zoom to it"),
        this.#closeButton(),
      ),
      element("div", {}, factList(this.#facts(event, look.text))),
      element(
        "div",
        {},
        factList(event.args),
        event.raw_args && element("pre", {}, event.raw_args),
        !hasArgs && element("p", { className: "caption" }, "This event has no arguments."),
      ),
    );
  }

  #closeButton() {
    return element("button", { onclick: this.#actions.close, title: "Esc" }, "Close");
  }

  /** @param {EventReply} event @param {string} shortName @returns {Fact[]} */
  #facts(event, shortName) {
    const track = this.#trace.tracks.find(({ id }) => id === event.track);
    const { launch, parent, duration_ns: durationNs } = event;
    const isInstant = event.kind === "instant" || event.kind === "allocation";
    const category = event.category === event.kind ? "" : event.category;
    const unlisted = event.launched_count - event.launched.length;
    return [
      ["Kind", sentenceCase(event.kind) + (category && ` (${category})`)],
      ["Duration", isInstant ? null : formatExactTime(durationNs)],
      ["Start", formatExactTime(event.start_ns)],
      ["Track", `${track?.process_name} › ${track?.name}`],
      [launch ? "Operator" : "Inside", this.#links(parent ? [parent] : [])],
      ["Launched by", this.#links(launch ? [launch] : [])],
      ["Launched", this.#links(event.launched, unlisted)],
      ["Follows from", this.#links(event.flows_in)],
      ["Leads to", this.#links(event.flows_out)],
      ["Full name", event.name === shortName ? null : element("pre", {}, event.name)],
    ];
  }

  /** @param {EventOutline[]} events @param {number} unlisted */
  #links(events, unlisted = 0) {
    if (!events.length) return null;
    const links = events.map((event) => {
      const onclick = () => this.#actions.follow(event, this.#trace.id);
      const link = element("button", { className: "link", onclick }, lookOf(event).text);
      const duration = element("span", { className: "caption" }, formatDuration(event.duration_ns));
      return element("p", { className: "event-link" }, link, duration);
    });
    return element("div", {}, ...links, unlisted > 0 && `and ${formatCount(unlisted)} more`);
  }
}

/** @param {Fact[]} facts */
function factList(facts) {
  const known = facts.filter(([, value]) => value !== null);
  return element(
    "dl",
    {},
    ...known.flatMap(([k, v]) => [element("dt", {}, k), element("dd", {}, v)]),
  );
}
