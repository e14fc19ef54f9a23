/** @type {import("../page.js").PageSpec} */
export const EXECUTION_TRACE = { lead: "summary", sections: [{ view: "summary" }] };
