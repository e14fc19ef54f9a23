// Requests to the plugin's routes. URLs are relative to this file, so they work under --path_prefix.

/** @import {IndexStatus} from "./types.js" */

/** @typedef {Record<string, string | number>} Parameters */

/** The trace has no index yet: it is still being built, or building it failed. */
export class NotReady extends Error {
  /** @param {IndexStatus} status */
  constructor(status) {
    super(status.error ?? "The trace is being indexed.");
    this.status = status;
  }
}

/** Status 400: the parameters are wrong for this trace, so a retry would not help. */
export class BadRequest extends Error {}

/** @param {string} route @param {Parameters} parameters */
export function routeUrl(route, parameters) {
  const url = new URL(`../../${route}`, import.meta.url);
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, `${value}`);
  return url.href;
}

/** Whether a request ended because its signal was aborted. @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";

/**
 * @param {string} route
 * @param {Parameters} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(route, parameters, signal) {
  return read(await send(route, parameters, signal), signal);
}

/** Like `get`, for a route that replies with a file. @param {string} route @param {Parameters} parameters */
export async function getFile(route, parameters) {
  const reply = await send(route, parameters);
  if (reply.status !== 200) await read(reply);
  const name = reply.headers.get("Content-Disposition")?.split("filename=")[1] ?? route;
  const blob = await reply.blob().catch(() => {
    throw new Error("The download was cut short. Try again.");
  });
  return { name, blob };
}

/** When each request that has no reply yet was sent. @type {Set<{atMs: number}>} */
const unanswered = new Set();

/** How long the oldest request has waited for its reply; 0 if none waits. */
export function longestWaitMs() {
  const [oldest] = unanswered;
  return oldest ? performance.now() - oldest.atMs : 0;
}

/** @param {string} route @param {Parameters} parameters @param {AbortSignal} [signal] */
async function send(route, parameters, signal) {
  const sent = { atMs: performance.now() };
  unanswered.add(sent);
  try {
    return await fetch(routeUrl(route, parameters), { signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error("TensorBoard does not answer.");
  } finally {
    unanswered.delete(sent);
  }
}

/** Throws unless the status is 200. @param {Response} reply @param {AbortSignal} [signal] */
async function read(reply, signal) {
  if (!reply.headers.get("Content-Type")?.includes("json")) {
    throw new Error(`TensorBoard answered with status ${reply.status}. Its log may say why.`);
  }
  const body = await reply.json();
  signal?.throwIfAborted();
  if (reply.status === 200) return body;
  if (reply.status === 400) throw new BadRequest(body.error);
  throw "state" in body ? new NotReady(body) : new Error(body.error);
}

/**
 * Like `get`, but repeats the request while the server is still indexing or linking the trace.
 * @param {string} route @param {Parameters} parameters @param {AbortSignal} [signal]
 * @param {(status: IndexStatus) => void} [onWait] called before each repeat
 */
export async function getWhenReady(route, parameters, signal, onWait, pollMs = 300) {
  // `retry` restarts a failed job, so only the first request may carry it.
  const { retry: _, ...repeated } = parameters;
  for (let sent = parameters; ; sent = repeated) {
    try {
      return await get(route, sent, signal);
    } catch (error) {
      if (!(error instanceof NotReady) || error.status.state === "failed") throw error;
      onWait?.(error.status);
    }
    await sleep(pollMs);
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : `${error}`;
}

/** @param {number} delayMs */
export function sleep(delayMs) {
  return new Promise((resolve) => setTimeout(resolve, delayMs));
}
