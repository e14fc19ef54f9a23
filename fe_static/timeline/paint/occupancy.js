// Paints what is too narrow for a rectangle. Each column of pixels is a bar as tall as it is busy,
// in the colour of its longest slice, over a pale full-height mark that says something is there.

import { OPAQUE, PixelStrip } from "./strip.js";

const PRESENCE_ALPHA = 0x48 << 24;

export class OccupancyStrip {
  #strip = new PixelStrip();
  #busy = new Float32Array(0);
  #longestNs = new Float64Array(0);
  #rgb = new Int32Array(0);
  #isBlank = true;

  /** Start a lane. @param {number} columns */
  clear(columns) {
    if (this.#busy.length !== columns) {
      this.#busy = new Float32Array(columns);
      this.#longestNs = new Float64Array(columns);
      this.#rgb = new Int32Array(columns);
    }
    this.#busy.fill(0);
    this.#longestNs.fill(-1);
    this.#isBlank = true;
  }

  /**
   * @param {number} from in columns, with fractions
   * @param {number} to
   * @param {number} busy the fraction of that stretch
   * @param {number} longestNs
   * @param {number} rgb
   */
  add(from, to, busy, longestNs, rgb) {
    const first = Math.max(0, Math.floor(from));
    const stop = Math.min(this.#busy.length, Math.max(first + 1, Math.ceil(to)));
    for (let column = first; column < stop; column++) {
      this.#busy[column] += busy * (Math.min(to, column + 1) - Math.max(from, column));
      if (longestNs <= this.#longestNs[column]) continue;
      this.#longestNs[column] = longestNs;
      this.#rgb[column] = rgb;
    }
    this.#isBlank = false;
  }

  /**
   * @param {CanvasRenderingContext2D} target in CSS pixels
   * @param {number} topPx
   * @param {number} height
   */
  paint(target, topPx, height) {
    if (this.#isBlank) return;
    const width = this.#busy.length;
    const pixels = this.#strip.start(width, height);
    for (let column = 0; column < width; column++) {
      if (this.#longestNs[column] >= 0) pixels[column] = this.#rgb[column] | PRESENCE_ALPHA;
    }
    for (let row = 1; row < height; row++) pixels.copyWithin(row * width, 0, width);
    for (let column = 0; column < width; column++) {
      const longestNs = this.#longestNs[column];
      if (longestNs < 0) continue;
      // Instants take no time, and are drawn as ticks of half the height.
      const busy = longestNs === 0 ? 0.5 : Math.min(1, this.#busy[column]);
      const barTop = height - Math.max(1, Math.round(busy * height));
      const colour = this.#rgb[column] | OPAQUE;
      for (let row = barTop; row < height; row++) pixels[row * width + column] = colour;
    }
    this.#strip.paint(target, topPx);
  }
}
