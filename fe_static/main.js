import { App } from "./app.js";
import { element } from "./dom.js";
import { followTheme } from "./host.js";
import { PAGES } from "./views/pages.js";

/** TensorBoard calls this once, in our iframe. */
export async function render() {
  followTheme();
  const ofPages = Object.values(PAGES).flatMap(({ styles }) => styles ?? []);
  const sheets = [
    "style.css",
    "timeline/timeline.css",
    "views/views.css",
    "views/table.css",
    "views/totals.css",
    "timeline/panels.css",
    ...ofPages,
  ];
  await Promise.all(sheets.map(loadStyles));
  document.body.append(new App().root);
}

/** @param {string} path */
function loadStyles(path) {
  const href = new URL(path, import.meta.url).href;
  return new Promise((done) => {
    document.head.append(element("link", { rel: "stylesheet", href, onload: done, onerror: done }));
  });
}
