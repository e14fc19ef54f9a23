/** @type {import("../page.js").PageSpec} */
export const MEMORY = { lead: "summary", sections: [{ view: "summary" }] };
