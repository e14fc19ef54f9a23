/** @type {import("../page.js").PageSpec} */
export const PLAN = { lead: "summary", sections: [{ view: "summary" }] };
