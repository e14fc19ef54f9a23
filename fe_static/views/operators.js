/** @type {import("./page.js").PageSpec} */
export const OPERATORS = { lead: "summary", sections: [{ view: "summary" }] };
