/** @type {import("./page.js").PageSpec} */
export const DIFF = { lead: "summary", sections: [{ view: "summary" }] };
