/** @type {import("../page.js").PageSpec} */
export const MODULES = { lead: "summary", sections: [{ view: "summary" }] };
