// Fetches the tiles that the screen lacks, then those around it, and drops requests it has left.

import { messageOf } from "../../api.js";
import { spanParameters } from "./source.js";
import { TILE_BUCKETS, TileCache, tilesAround, tilesFor } from "./tiles.js";

/** @import {Lane} from "../tracks/rows.js" */
/** @import {Source} from "./source.js" */
/** @import {Tile} from "./tiles.js" */
/** @import {Scale} from "../viewport.js" */
/** @typedef {{key: string, source: Source, tile: Tile, lanes: Lane[]}} Need */

const MAX_REQUESTS = 4; // a browser allows six a host, and the details and the run list need theirs
const RETRY_AFTER_MS = 1500;

export class TileLoader {
  /** @type {string | null} */
  error = null;
  #cache = new TileCache();
  #onChange;
  /** @type {Map<string, AbortController>} */
  #requests = new Map();
  #retryAtMs = 0;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** Starts a frame. Returns whether all of it is held. @param {Lane[]} lanes @param {Scale} scale */
  want(lanes, scale) {
    this.#cache.startFrame();
    const lacking = this.#lacking(lanes, scale, (tiles) => tiles);
    const ahead = this.#lacking(lanes, scale, tilesAround);
    this.#keepOnly([...lacking, ...ahead]);
    if (!lacking.length) this.error = null;
    // One at a time and only at rest, so that fetching ahead never holds up the screen.
    const [needs, most] = lacking.length ? [lacking, MAX_REQUESTS] : [ahead, 1];
    for (const need of performance.now() < this.#retryAtMs ? [] : needs) {
      if (this.#requests.size < most && !this.#requests.has(need.key)) this.#fetch(need);
    }
    return !lacking.length;
  }

  /** The best that is held for a lane. @param {Lane} lane @param {Scale} axisScale */
  contentOf({ key, row }, axisScale) {
    const scale = row.source.ownScale(axisScale);
    return { scale, pieces: tilesFor(scale).flatMap((tile) => this.#cache.pieces(tile, key)) };
  }

  close() {
    this.#keepOnly([]);
  }

  /**
   * @param {Lane[]} lanes @param {Scale} scale @param {(onScreen: Tile[]) => Tile[]} choose
   * @returns {Need[]}
   */
  #lacking(lanes, scale, choose) {
    return [...new Set(lanes.map(({ row }) => row.source))].flatMap((source) => {
      const own = lanes.filter(({ row }) => row.source === source);
      return choose(tilesFor(source.ownScale(scale)))
        .map((tile) => {
          const missing = own.filter(({ key }) => !this.#cache.get(tile, key));
          return { key: `${source.id} ${tile.key}`, source, tile, lanes: missing };
        })
        .filter((need) => need.lanes.length);
    });
  }

  /** @param {Need[]} needs */
  #keepOnly(needs) {
    for (const [key, request] of this.#requests) {
      if (needs.some((need) => need.key === key)) continue;
      request.abort();
      this.#requests.delete(key);
    }
  }

  /** @param {Need} need */
  async #fetch({ key, source, tile, lanes }) {
    const request = new AbortController();
    this.#requests.set(key, request);
    const parameters = { ...spanParameters(tile), pixels: TILE_BUCKETS, tracks: trackParts(lanes) };
    try {
      const reply = await source.ask("window", parameters, request.signal);
      const keys = lanes.map((lane) => lane.key);
      this.#cache.add(source, tile, keys, reply);
      this.error = null;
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

/** Neighbouring lanes as ranges, such as "0:0-7,2:1-1". @param {Lane[]} lanes */
export function trackParts(lanes) {
  /** @type {{id: number, first: number, last: number}[]} */
  const parts = [];
  for (const { track, lane } of lanes) {
    const part = parts.at(-1);
    if (part?.id === track.id && part.last === lane - 1) part.last = lane;
    else parts.push({ id: track.id, first: lane, last: lane });
  }
  return parts.map(({ id, first, last }) => `${id}:${first}-${last}`).join();
}
