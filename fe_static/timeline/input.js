// Turns the wheel, the pointer and the keys into moves of the timeline.

/**
 * @typedef {{xPx: number, yPx: number}} Point from the plot's top left corner
 *
 * @typedef {object} Moves
 * @property {(factor: number, xPx: number | null) => void} zoom null means the middle
 * @property {(rightPx: number, downPx: number) => void} pan
 * @property {(point: Point | null) => void} hover
 * @property {(point: Point) => void} click
 * @property {() => void} doubleClick follows a click
 * @property {Record<string, () => void>} keys by `KeyboardEvent.code`
 */

const DRAG_AFTER_PX = 4;
const DOUBLINGS_PER_WHEEL_PX = 1 / 200;
const DOUBLINGS_PER_S = 5;
const PAN_PX_PER_S = 1200;
const TAP_S = 0.06; // how far a tap goes, however brief
const WHEEL_UNIT_PX = [1, 32, 600]; // by deltaMode: pixels, lines, pages

/** By position on the keyboard: zoom and pan. @type {Record<string, [number, number]>} */
const HELD_KEYS = { KeyW: [1, 0], KeyS: [-1, 0], KeyA: [0, -1], KeyD: [0, 1] };

/**
 * @param {HTMLElement} plot
 * @param {HTMLElement} focus
 * @param {Moves} moves
 * @param {AbortSignal} signal
 */
export function listen(plot, focus, moves, signal) {
  /** @type {Point | null} */
  let pointer = null;
  /** @type {{last: Point, hasMoved: boolean} | null} */
  let drag = null;
  let wasDrag = false;

  /** @param {MouseEvent} event */
  const pointOf = (event) => {
    const { left, top } = plot.getBoundingClientRect();
    return { xPx: event.clientX - left, yPx: event.clientY - top };
  };

  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    event.preventDefault();
    const [acrossPx, downPx] = [event.deltaX, event.deltaY].map(
      (d) => d * WHEEL_UNIT_PX[event.deltaMode],
    );
    if (event.shiftKey || Math.abs(acrossPx) > Math.abs(downPx))
      return moves.pan(acrossPx || downPx, 0);
    // A pinch arrives as Ctrl+wheel, in much smaller steps.
    const stepPx = event.ctrlKey && Math.abs(downPx) < 30 ? 4 * downPx : downPx;
    moves.zoom(2 ** (-stepPx * DOUBLINGS_PER_WHEEL_PX), pointOf(event).xPx);
  };
  plot.addEventListener("wheel", onWheel, { passive: false });

  plot.onpointerdown = (event) => {
    if (event.button !== 0) return;
    drag = { last: pointOf(event), hasMoved: false };
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = (event) => {
    // TensorBoard's header takes the focus. A plot that appears under a resting pointer must not.
    if (!focus.matches(":focus")) focus.focus({ preventScroll: true });
    pointer = pointOf(event);
    if (!drag) return moves.hover(pointer);
    const [rightPx, downPx] = [drag.last.xPx - pointer.xPx, drag.last.yPx - pointer.yPx];
    if (!drag.hasMoved && Math.hypot(rightPx, downPx) < DRAG_AFTER_PX) return;
    drag = { last: pointer, hasMoved: true };
    moves.hover(null);
    moves.pan(rightPx, downPx);
  };
  plot.onpointerup = plot.onpointercancel = () => {
    wasDrag = drag?.hasMoved ?? false;
    drag = null;
  };
  plot.onpointerleave = () => {
    pointer = null;
    moves.hover(null);
  };
  plot.onclick = (event) => {
    if (!wasDrag) moves.click(pointOf(event));
  };

  // The first click opens the details and may scroll, so the second can land on anything.
  let beganOnPlot = false;
  /** @param {MouseEvent} event */
  const onRepeat = (event) => {
    if (event.detail < 2) beganOnPlot = event.target === plot;
    if (event.detail < 2 || !beganOnPlot) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "click" && event.detail === 2 && !wasDrag) moves.doubleClick();
  };
  addEventListener("mousedown", onRepeat, { capture: true, signal });
  addEventListener("click", onRepeat, { capture: true, signal });
  listenToKeys(moves, () => pointer?.xPx ?? null, signal);
}

/** @param {Moves} moves @param {() => number | null} pointerXPx @param {AbortSignal} signal */
function listenToKeys(moves, pointerXPx, signal) {
  /** @type {Set<string>} */
  const held = new Set();
  /** @type {number | null} */
  let lastMs = null;

  /** @param {string} code @param {number} elapsedS */
  const step = (code, elapsedS) => {
    const [zoom, pan] = HELD_KEYS[code];
    if (zoom) moves.zoom(2 ** (zoom * DOUBLINGS_PER_S * elapsedS), pointerXPx());
    else moves.pan(pan * PAN_PX_PER_S * elapsedS, 0);
  };
  const animate = () => {
    const nowMs = performance.now();
    for (const code of held) step(code, Math.min(0.1, (nowMs - (lastMs ?? nowMs)) / 1000));
    lastMs = held.size && !signal.aborted ? nowMs : null;
    if (lastMs !== null) requestAnimationFrame(animate);
  };

  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("select, input");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!(event.code in HELD_KEYS)) return moves.keys[event.code]?.();
    if (held.has(event.code)) return;
    held.add(event.code);
    step(event.code, TAP_S);
    if (lastMs !== null) return;
    lastMs = performance.now();
    requestAnimationFrame(animate);
  };
  addEventListener("keydown", onKeyDown, { signal });
  addEventListener("keyup", (event) => held.delete(event.code), { signal });
  addEventListener("blur", () => held.clear(), { signal });
}
