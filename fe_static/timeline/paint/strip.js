// A lane's worth of pixels, set one by one. Thousands of small rectangles would be far slower.

import { context2d } from "../../dom.js";
import { pixelRatio, snap } from "./canvas.js";

export const OPAQUE = 0xff << 24;

export class PixelStrip {
  #context = context2d(document.createElement("canvas"));
  #image = new ImageData(1, 1);

  /** Blank pixels to fill in, row after row. @param {number} columns @param {number} rows */
  start(columns, rows) {
    if (this.#image.width !== columns || this.#image.height !== rows) {
      this.#image = new ImageData(columns, rows);
      Object.assign(this.#context.canvas, { width: columns, height: rows });
    }
    return new Int32Array(this.#image.data.buffer).fill(0);
  }

  /**
   * A column is one of the screen's pixels, and a row one CSS pixel.
   * @param {CanvasRenderingContext2D} target
   * @param {number} topPx
   */
  paint(target, topPx) {
    const { width, height } = this.#image;
    this.#context.putImageData(this.#image, 0, 0);
    target.imageSmoothingEnabled = false;
    target.drawImage(this.#context.canvas, 0, topPx, width / pixelRatio, snap(height));
  }
}
