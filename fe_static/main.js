import { App } from "./app.js";
import { element } from "./dom.js";
import { followTheme } from "./host.js";

/** TensorBoard calls this once, in our iframe. */
export async function render() {
  followTheme();
  await Promise.all(["style.css", "timeline/timeline.css", "views/views.css"].map(loadStyles));
  document.body.append(new App().root);
}

/** @param {string} path */
function loadStyles(path) {
  const href = new URL(path, import.meta.url).href;
  return new Promise((done) => {
    document.head.append(element("link", { rel: "stylesheet", href, onload: done, onerror: done }));
  });
}
