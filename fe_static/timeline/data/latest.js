// Keeps replies current for questions that change with every frame.

import { messageOf } from "../../api.js";

/** @import {Parameters} from "../../api.js" */
/** @import {Source} from "./source.js" */
/** @typedef {{key: string, source: Source, parameters: Parameters}} Question */

const MAX_REQUESTS = 2; // the tiles take the rest of what a browser allows
const RETRY_AFTER_MS = 1500;

/**
 * A question has one request at a time, and its last reply stays until the next one comes.
 * @template Reply
 */
export class Latest {
  /** @type {string | null} */
  error = null;
  /** @type {Map<string, {asked: string, reply: Reply}>} */
  #answers = new Map();
  /** @type {Map<string, AbortController>} */
  #requests = new Map();
  #retryAtMs = 0;
  #route;
  #onChange;

  /** @param {string} route @param {() => void} onChange */
  constructor(route, onChange) {
    this.#route = route;
    this.#onChange = onChange;
  }

  /** Forgets all others. Returns whether each has its answer. @param {Question[]} questions */
  want(questions) {
    const keys = new Set(questions.map(({ key }) => key));
    for (const key of this.#answers.keys()) if (!keys.has(key)) this.#answers.delete(key);
    for (const [key, request] of this.#requests) {
      if (keys.has(key)) continue;
      request.abort();
      this.#requests.delete(key);
    }
    const open = questions.filter((question) => !this.current(question));
    if (!open.length) this.error = null;
    for (const question of performance.now() < this.#retryAtMs ? [] : open) {
      const mayAsk = this.#requests.size < MAX_REQUESTS && !this.#requests.has(question.key);
      if (mayAsk) this.#ask(question);
    }
    return !open.length;
  }

  /** The last reply, though the question may have moved on. @param {string} key */
  last(key) {
    return this.#answers.get(key)?.reply;
  }

  /** @param {Question} question */
  current({ key, parameters }) {
    const answer = this.#answers.get(key);
    return answer?.asked === JSON.stringify(parameters) ? answer.reply : undefined;
  }

  /** @param {Question} question */
  async #ask({ key, source, parameters }) {
    const request = new AbortController();
    this.#requests.set(key, request);
    try {
      const reply = await source.ask(this.#route, parameters, request.signal);
      this.#answers.set(key, { asked: JSON.stringify(parameters), reply });
    } catch (error) {
      if (request.signal.aborted) return;
      this.error = messageOf(error);
      this.#retryAtMs = performance.now() + RETRY_AFTER_MS;
      setTimeout(this.#onChange, RETRY_AFTER_MS + 1);
    }
    this.#requests.delete(key);
    this.#onChange();
  }
}
