// The hosts that are on their way in, and those that hold data or are tied to a tenant.

import { h } from "./dom.js";
import { aside, badge, card, count, folded, hostLink, hostMark, meter, prose, worstFirst } from "./parts.js";

/** @typedef {import("./types.js").Host} Host */

/** @param {Host[]} hosts */
export function installsCard(hosts) {
  const arriving = worstFirst(hosts.filter(({ state }) => ["discovered", "installing", "erasing"].includes(state)));
  return arriving.length > 0 && card("Installs", aside(count(arriving.length)), folded("installs", arriving, 4, (shown) =>
    h("ul", { class: "rows" }, shown.map((host) => h("li", { "data-key": host.name },
      h("div", { class: "line" }, hostMark(host), h("strong", {}, hostLink(host)), h("span", { class: "quiet clipped", title: host.machine }, host.machine), h("span", { class: "tag end" }, host.state)),
      host.percent !== undefined && h("div", { class: "line gauge" }, meter(host.percent, 100, "Progress of the step", "")),
      h("p", { class: "quiet" }, prose(host.cause)))))));
}

/** @param {Host[]} hosts */
export function dataCard(hosts) {
  const tied = worstFirst(hosts.filter((host) => host.data || host.reserved || (host.served && !host.cluster)));
  return tied.length > 0 && card("Data and reservations", aside(count(tied.length)), folded("data", tied, 4, (shown) =>
    h("ul", { class: "rows" }, shown.map((host) => h("li", { "data-key": host.name },
      h("div", { class: "line" }, hostMark(host), h("strong", {}, hostLink(host)), host.level !== "fine" && badge(host.level, host.state)),
      h("p", { class: "quiet" }, prose([host.data, host.reserved && `reserved for ${host.reserved}`, host.served && `last served ${host.served}`].filter(Boolean).join("; "))))))));
}
