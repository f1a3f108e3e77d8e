// Services' own addresses, and the BGP sessions that announce them.

import { h } from "./dom.js";
import { aside, badge, card, clusterLink, count, folded, hostLink } from "./parts.js";

/** @typedef {import("./types.js").Host} Host */

/** @param {import("./types.js").Cluster[]} clusters */
export function addressesCard(clusters) {
  const held = clusters.flatMap(({ key, services = [] }) => services.map((service) => ({ ...service, cluster: key })));
  return held.length > 0 && card("Service addresses", aside(count(held.length)), folded("addresses", held, 4, (shown) =>
    h("ul", { class: "rows" }, shown.map(({ address, service, announce, released, cluster }) => h("li", { "data-key": address },
      h("div", { class: "line wraps" },
        h("strong", {}, address), h("span", { class: "tag" }, announce), released && badge("busy", "Released"), h("span", { class: "end" }, clusterLink(cluster))),
      h("p", { class: "quiet" }, service))))));
}

/** @param {import("./types.js").Session} session */
const isUp = ({ established, bfd }) => established && bfd !== "Down";

/** @param {Host[]} hosts */
export function sessionsCard(hosts) {
  /** @type {Map<string, (import("./types.js").Session & {host: Host})[]>} */
  const byPeer = new Map();
  for (const host of hosts) {
    for (const session of host.bgp ?? []) if (!byPeer.get(session.peer)?.push({ ...session, host })) byPeer.set(session.peer, [{ ...session, host }]);
  }
  // A host that does not answer has only its last word to show.
  const isHeard = (/** @type {Host} */ host) => !host.conditions.some(({ type, status }) => type === "Connected" && status !== "True");
  const peers = [...byPeer].map(([peer, all]) => ({ peer, all, down: all.filter((session) => !isUp(session) || !isHeard(session.host)) }))
    .sort((a, b) => b.down.length - a.down.length);
  return peers.length > 0 && card("BGP sessions", "", folded("sessions", peers, 4, (shown) =>
    h("ul", { class: "rows" }, shown.map(({ peer, all, down }) => h("li", { "data-key": peer },
      h("div", { class: "line wraps" }, h("strong", {}, peer), badge(down.length > 0 ? "warning" : "fine", `${count(all.length - down.length)} of ${count(all.length)} up`)),
      down.slice(0, 3).map(({ host, established, cause }) => h("p", { class: "quiet" },
        hostLink(host), `: ${!isHeard(host) ? "not known, since the host does not answer" : established ? "BFD is down" : cause || "not established"}`)))))));
}
