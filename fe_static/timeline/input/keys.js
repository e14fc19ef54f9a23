// Turns keys into moves and commands.

/**
 * @typedef {object} KeyActions
 * @property {(factor: number) => void} zoom
 * @property {(rightPx: number) => void} pan
 * @property {Record<string, (event: KeyboardEvent) => unknown>} commands by `KeyboardEvent.key`,
 *   with letters in lower case. One that returns false leaves the key to the browser.
 */

const DOUBLINGS_PER_S = 5;
const PAN_PX_PER_S = 1200;
const TAP_S = 0.06; // how far a tap goes, however brief

/** By position on the keyboard: zoom and pan. @type {Record<string, [number, number]>} */
const HELD_KEYS = { KeyW: [1, 0], KeyS: [-1, 0], KeyA: [0, -1], KeyD: [0, 1] };

/** @param {KeyActions} actions @param {AbortSignal} signal */
export function followKeys(actions, signal) {
  /** @type {Set<string>} */
  const held = new Set();
  /** @type {number | null} */
  let lastMs = null;

  /** @param {string} code @param {number} elapsedS */
  const step = (code, elapsedS) => {
    const [zoom, pan] = HELD_KEYS[code];
    if (zoom) actions.zoom(2 ** (zoom * DOUBLINGS_PER_S * elapsedS));
    else actions.pan(pan * PAN_PX_PER_S * elapsedS);
  };
  const animate = () => {
    if (signal.aborted) return;
    const nowMs = performance.now();
    for (const code of held) step(code, Math.min(0.1, (nowMs - (lastMs ?? nowMs)) / 1000));
    lastMs = held.size ? nowMs : null;
    if (lastMs !== null) requestAnimationFrame(animate);
  };

  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    if (isForSomethingElse(event)) return;
    if (!(event.code in HELD_KEYS)) {
      const command = actions.commands[nameOf(event)];
      if (command && command(event) !== false) event.preventDefault();
      return;
    }
    event.preventDefault(); // Firefox can be set to search the page on any letter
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

/** @param {EventTarget | null} target */
function takesTyping(target) {
  return (
    target instanceof Element && target.matches("select, textarea, input:not([type=checkbox])")
  );
}

/** @param {KeyboardEvent} event */
function isForSomethingElse(event) {
  // Many layouts need AltGr or Option for a bracket.
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !isBracketByAlt(event);
  const cover = event.key === "Escape" ? "dialog[open], :popover-open" : "dialog[open]";
  const isCovered = document.querySelector(cover) !== null;
  return isShortcut || isCovered || takesTyping(event.target);
}

/** @param {KeyboardEvent} event */
function isBracketByAlt(event) {
  return "[]".includes(event.key) && (event.altKey || event.getModifierState("AltGraph"));
}

/** On a layout without Latin letters, a key goes by its position. @param {KeyboardEvent} event */
function nameOf({ key, code }) {
  if (key.length > 1) return key;
  const position = /^(?:Key|Digit)(.)$/.exec(code)?.[1];
  return (key > "~" && position ? position : key).toLowerCase();
}
