// Notes and warnings from the server.

import { element } from "../base/dom.js";
import { formatCount } from "../base/format.js";

/** @import {Note} from "../base/types.js" */

/** A note as a paragraph. Warnings are highlighted. @param {Note} note */
export function noteLine(note) {
  const line = element("p", { className: note.severity }, wordsOf(note));
  line.dataset.code = note.code;
  return line;
}

/** A terminal needs the word "warning" after a file's name. Here the style says it. @param {Note} note */
function wordsOf({ severity, text }) {
  return severity === "warning" ? text.replace(": warning: ", ": ") : text;
}

/** For a section, since the top of the page already says that the traces are synthetic. @param {Note[]} notes */
export function withoutSyntheticNote(notes) {
  return notes.filter(({ code }) => code !== "synthetic");
}

/** For a section: without those that the top of the page already shows. @param {Note[]} notes */
export function withoutPageNotes(notes) {
  const lines = [...document.querySelectorAll(".page > .notes > [data-code]")];
  const shown = new Set(lines.map((p) => `${p.getAttribute("data-code")} ${p.textContent}`));
  return withoutSyntheticNote(notes).filter((note) => !shown.has(`${note.code} ${wordsOf(note)}`));
}

/** @param {string[]} warnings */
export function listWarnings(warnings) {
  return element(
    "details",
    { className: "notices", open: true },
    element("summary", {}, `${formatCount(warnings.length, "warning")} from reading this file`),
    ...warnings.map((warning) => element("p", {}, warning)),
  );
}
