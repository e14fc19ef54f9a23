/** @type {import("./page.js").PageSpec} */
export const KERNELS = { lead: "summary", sections: [{ view: "summary" }] };
