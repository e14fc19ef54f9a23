// Fetches the tiles that the screen lacks, for the lanes on it, and drops requests it has left.

import { get, messageOf, NotReady } from "../api.js";
import { TILE_BUCKETS, TileCache } from "./tiles.js";

/** @import {WindowReply} from "../types.js" */
/** @import {Lane} from "./rows.js" */
/** @import {Tile} from "./tiles.js" */

const MAX_REQUESTS = 4; // a browser allows six a host, and the details and the run list need theirs
const RETRY_AFTER_MS = 1500;

export class TileLoader {
  cache = new TileCache();
  /** @type {string | null} */
  error = null;
  #traceId;
  #version;
  #events;
  /** @type {Map<string, AbortController>} */
  #requests = new Map();
  #retryAtMs = 0;

  /**
   * @param {string} traceId
   * @param {string} version
   * @param {{onChange(): void, onStale(): void}} events stale means that the file has changed
   */
  constructor(traceId, version, events) {
    this.#traceId = traceId;
    this.#version = version;
    this.#events = events;
  }

  /** Returns whether everything wanted is held. @param {Tile[]} tiles @param {Lane[]} lanes */
  want(tiles, lanes) {
    for (const [key, request] of this.#requests) {
      if (tiles.some((tile) => tile.key === key)) continue;
      request.abort();
      this.#requests.delete(key);
    }
    let isComplete = true;
    for (const tile of tiles) {
      const lacking = lanes.filter(({ key }) => !this.cache.get(tile, key));
      if (!lacking.length) continue;
      isComplete = false;
      const mayAsk = this.#requests.size < MAX_REQUESTS && performance.now() >= this.#retryAtMs;
      if (mayAsk && !this.#requests.has(tile.key)) this.#fetch(tile, lacking);
    }
    return isComplete;
  }

  /** @param {Tile} tile @param {Lane[]} lanes */
  async #fetch(tile, lanes) {
    const request = new AbortController();
    this.#requests.set(tile.key, request);
    const parameters = {
      trace: this.#traceId,
      start_ns: `${BigInt(tile.startNs)}`,
      end_ns: `${BigInt(tile.endNs)}`,
      pixels: TILE_BUCKETS,
      tracks: trackParts(lanes),
    };
    try {
      const reply = /** @type {WindowReply} */ (await get("window", parameters, request.signal));
      if (reply.version !== this.#version) return this.#events.onStale();
      const keys = lanes.map(({ key }) => key);
      this.cache.add(tile, keys, reply);
      this.error = null;
    } catch (error) {
      if (request.signal.aborted) return;
      if (error instanceof NotReady) return this.#events.onStale();
      this.error = messageOf(error);
      this.#retryAtMs = performance.now() + RETRY_AFTER_MS;
      setTimeout(this.#events.onChange, RETRY_AFTER_MS + 1);
    }
    this.#requests.delete(tile.key);
    this.#events.onChange();
  }
}

/** Neighbouring lanes as ranges, such as "0:0-7,2:1-1". @param {Lane[]} lanes */
function trackParts(lanes) {
  /** @type {{id: number, first: number, last: number}[]} */
  const parts = [];
  for (const { track, lane } of lanes) {
    const part = parts.at(-1);
    if (part?.id === track.id && part.last === lane - 1) part.last = lane;
    else parts.push({ id: track.id, first: lane, last: lane });
  }
  return parts.map(({ id, first, last }) => `${id}:${first}-${last}`).join();
}
