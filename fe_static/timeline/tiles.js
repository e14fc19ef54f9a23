// Sampled windows on a power-of-two grid, so that panning reuses them and zooming can borrow them.

import { laneKey } from "./rows.js";

/** @import {CounterSample, Label, LaneSample, OverlapSample, WindowReply} from "../types.js" */
/** @import {Scale, Span} from "./viewport.js" */

/**
 * @typedef {Span & {key: string, bucketNs: number}} Tile
 *
 * @typedef {object} Sample
 * @property {Label[]} labels
 * @property {LaneSample} [lane]
 * @property {CounterSample} [counter]
 * @property {OverlapSample} [overlap]
 *
 * @typedef {Span & {tile: Tile, sample: Sample}} Piece the part of a tile's sample to draw
 */

export const TILE_BUCKETS = 1024;
const MAX_HELD_ITEMS = 500_000;
const MAX_LEVEL = 52;
const FINER_LEVELS = 3; // a quick turn of the wheel skips levels; each more doubles the search

/** @param {number} bucketNs a power of two @param {number} timeNs */
function tileAt(bucketNs, timeNs) {
  const lengthNs = bucketNs * TILE_BUCKETS;
  const index = Math.floor(timeNs / lengthNs);
  const startNs = index * lengthNs;
  return { key: `${bucketNs}/${index}`, bucketNs, startNs, endNs: startNs + lengthNs };
}

/** The tiles on screen, with buckets between half a pixel and a pixel wide. @param {Scale} scale */
export function tilesFor(scale) {
  const bucketNs = 2 ** Math.max(0, Math.floor(Math.log2(scale.nsPerPx)));
  const first = tileAt(bucketNs, scale.startNs);
  const lengthNs = first.endNs - first.startNs;
  const length = Math.ceil((scale.endNs - first.startNs) / lengthNs);
  return Array.from({ length }, (_, step) => tileAt(bucketNs, first.startNs + step * lengthNs));
}

export class TileCache {
  /**
   * Least recently used first.
   * @type {Map<string, {samples: Map<string, Sample>, items: number}>}
   */
  #held = new Map();
  #items = 0;

  /** @param {Tile} tile @param {string} lane */
  get(tile, lane) {
    const held = this.#held.get(tile.key);
    if (!held) return undefined;
    this.#held.delete(tile.key);
    this.#held.set(tile.key, held);
    return held.samples.get(lane);
  }

  /** @param {Tile} tile @param {string[]} lanes those asked for @param {WindowReply} reply */
  add(tile, lanes, reply) {
    const held = this.#held.get(tile.key) ?? { samples: new Map(), items: 0 };
    const { labels } = reply;
    let items = lanes.length + labels.length;
    for (const lane of lanes) held.samples.set(lane, { labels }); // the reply omits empty lanes
    for (const lane of reply.lanes) {
      held.samples.set(laneKey(lane.track, lane.lane), { labels, lane });
      items += lane.slices.id.length + lane.buckets.pixel.length;
    }
    for (const counter of reply.counters) {
      held.samples.set(laneKey(counter.track, 0), { labels, counter });
      items += counter.pixel.length;
    }
    for (const overlap of reply.overlap) {
      held.samples.set(laneKey(overlap.track, 0), { labels, overlap });
      items += TILE_BUCKETS;
    }
    held.items += items;
    this.#items += items;
    this.#held.delete(tile.key);
    this.#held.set(tile.key, held);
    for (const [key, old] of this.#held) {
      // A screen's own tiles always stay, or they would be fetched again without end.
      if (this.#items <= MAX_HELD_ITEMS || this.#held.size <= 16) break;
      this.#held.delete(key);
      this.#items -= old.items;
    }
  }

  /**
   * The best that is held for a tile: itself, else finer ones, and between them a coarser one.
   * @param {Tile} tile @param {string} lane @returns {Piece[]}
   */
  pieces(tile, lane) {
    const finer = this.#within(tile, lane, FINER_LEVELS);
    /** @type {Piece[]} */
    const pieces = [];
    let startNs = tile.startNs;
    for (const next of [...finer, null]) {
      const endNs = next?.startNs ?? tile.endNs;
      const coarser = startNs < endNs && this.#around(tile, lane);
      if (coarser) pieces.push({ ...coarser, startNs, endNs });
      if (next) pieces.push(next);
      startNs = next?.endNs ?? endNs;
    }
    return pieces;
  }

  /** @param {Tile} tile @param {string} lane @param {number} levels @returns {Piece[]} */
  #within(tile, lane, levels) {
    const { startNs, endNs, bucketNs } = tile;
    const sample = this.get(tile, lane);
    if (sample) return [{ tile, sample, startNs, endNs }];
    if (!levels) return [];
    return [startNs, (startNs + endNs) / 2].flatMap((timeNs) =>
      this.#within(tileAt(bucketNs / 2, timeNs), lane, levels - 1),
    );
  }

  /** @param {Tile} part @param {string} lane */
  #around(part, lane) {
    for (let bucketNs = 2 * part.bucketNs; bucketNs <= 2 ** MAX_LEVEL; bucketNs *= 2) {
      const tile = tileAt(bucketNs, part.startNs);
      const sample = this.get(tile, lane);
      if (sample) return { tile, sample };
    }
    return null;
  }
}
