// What each tenant uses, against its limits.

import { h } from "./dom.js";
import { aside, badge, bytes, card, count, folded, meter, needsAttention, worstFirst } from "./parts.js";
import { site } from "./site.js";

/** @param {import("./types.js").Use} use */
const isNearLimit = ({ used, limit }) => limit !== null && used > 0 && used >= 0.9 * limit;

export function tenantsCard() {
  const tenants = worstFirst(site.tenants.all());
  // Among several, the rarer limits show only when they are near.
  const shownOf = (/** @type {import("./types.js").Use[]} */ uses) => uses.filter((use, i) => tenants.length === 1 || i < 2 || isNearLimit(use));
  return tenants.length > 0 && card("Tenants", aside(count(tenants.length)), folded("tenants", tenants, 3, (shown) =>
    h("ul", { class: "rows" }, shown.map((tenant) => h("li", { "data-key": tenant.name },
      h("div", { class: "line" }, h("strong", {}, tenant.name), needsAttention(tenant) && badge(tenant.level, tenant.state)),
      shownOf(tenant.uses).map(useLine))))));
}

/** @param {import("./types.js").Use} use */
function useLine(use) {
  const amount = use.bytes ? bytes : count;
  return h("div", { class: "line gauge quiet use" },
    h("span", {}, use.of),
    use.limit !== null && meter(use.used, use.limit, `${use.of} in use`, isNearLimit(use) ? "warning" : ""),
    h("span", { class: "end" }, use.limit === null ? `${amount(use.used)}, no limit` : `${amount(use.used)} of ${amount(use.limit)}`));
}
