/** @type {import("../page.js").PageSpec} */
export const OVERVIEW = { lead: "summary", sections: [{ view: "summary" }] };
