// Turns the wheel, the mouse and fingers into gestures. What they do is up to the caller.

/**
 * @typedef {{xPx: number, yPx: number}} Point from the target's top left corner
 * @typedef {{move(to: Point, from: Point): void, end?(): void}} Drag
 *
 * @typedef {object} Gestures
 * @property {(at: Point, event: PointerEvent) => Drag} drag
 * @property {(at: Point) => void} click
 * @property {() => void} [doubleClick] follows a click
 * @property {(at: Point | null) => void} [hover]
 * @property {(factor: number, xPx: number) => void} zoom
 * @property {(rightPx: number) => void} pan
 */

const DRAG_AFTER_PX = 4;
const DOUBLINGS_PER_WHEEL_PX = 1 / 200;
const WHEEL_UNIT_PX = [1, 32, 600]; // by deltaMode: pixels, lines, pages

/** @param {HTMLElement} target @param {Gestures} gestures @param {AbortSignal} signal */
export function followGestures(target, gestures, signal) {
  /** Where each pointer that is down was last. @type {Map<number, Point>} */
  const down = new Map();
  /** @type {Drag | null} */
  let drag = null;
  let hasMoved = false;

  target.onpointerdown = (event) => {
    if (event.button !== 0) return;
    const point = pointIn(target, event);
    down.set(event.pointerId, point);
    target.setPointerCapture(event.pointerId);
    if (down.size === 1) [drag, hasMoved] = [gestures.drag(point, event), false];
  };
  target.onpointermove = (event) => {
    const [to, from] = [pointIn(target, event), down.get(event.pointerId)];
    if (!from) return gestures.hover?.(to);
    if (!hasMoved && distancePx(from, to) < DRAG_AFTER_PX) return;
    hasMoved = true;
    gestures.hover?.(null);
    down.set(event.pointerId, to);
    const otherFinger = [...down.values()].find((point) => point !== to);
    if (!otherFinger) return drag?.move(to, from);
    const [beforePx, afterPx] = [from, to].map((p) => Math.max(1, distancePx(p, otherFinger)));
    gestures.zoom(afterPx / beforePx, otherFinger.xPx);
  };
  target.onpointerup = target.onpointercancel = (event) => {
    if (down.delete(event.pointerId) && !down.size && hasMoved) drag?.end?.();
  };
  target.onpointerleave = () => gestures.hover?.(null);
  target.onclick = (event) => {
    if (!hasMoved) gestures.click(pointIn(target, event));
  };
  target.addEventListener("wheel", (event) => onWheel(event, target, gestures), { passive: false });
  if (gestures.doubleClick)
    followDoubleClick(target, () => hasMoved || gestures.doubleClick?.(), signal);
}

/** The plain wheel is left to the browser, which scrolls. @param {WheelEvent} event
 * @param {HTMLElement} target @param {Gestures} gestures
 */
function onWheel(event, target, gestures) {
  const unitPx = WHEEL_UNIT_PX[event.deltaMode];
  const [acrossPx, downPx] = [event.deltaX * unitPx, event.deltaY * unitPx];
  if (event.ctrlKey || event.metaKey) {
    event.preventDefault();
    // A pinch on a touchpad arrives as Ctrl+wheel, in much smaller steps.
    const stepPx = Math.abs(downPx) < 30 ? 4 * downPx : downPx;
    gestures.zoom(2 ** (-stepPx * DOUBLINGS_PER_WHEEL_PX), pointIn(target, event).xPx);
  } else if (event.shiftKey || Math.abs(acrossPx) > Math.abs(downPx)) {
    event.preventDefault();
    gestures.pan(acrossPx || downPx);
  }
}

/**
 * The first click opens the details and may scroll, so the second can land on anything.
 * @param {HTMLElement} target @param {() => void} onDoubleClick @param {AbortSignal} signal
 */
function followDoubleClick(target, onDoubleClick, signal) {
  let beganOnTarget = false;
  /** @param {MouseEvent} event */
  const onRepeat = (event) => {
    if (event.detail < 2) beganOnTarget = event.target === target;
    if (event.detail < 2 || !beganOnTarget) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.type === "click" && event.detail === 2) onDoubleClick();
  };
  addEventListener("mousedown", onRepeat, { capture: true, signal });
  addEventListener("click", onRepeat, { capture: true, signal });
}

/** @param {HTMLElement} target @param {MouseEvent} event */
function pointIn(target, { clientX, clientY }) {
  const { left, top } = target.getBoundingClientRect();
  return { xPx: clientX - left, yPx: clientY - top };
}

/** @param {Point} one @param {Point} other */
function distancePx(one, other) {
  return Math.hypot(one.xPx - other.xPx, one.yPx - other.yPx);
}
