// The first page: what needs attention, the racks and what is under way, and beside them the clusters and what they share.

import { attentionCard } from "./attention.js";
import { backupsCard } from "./backups.js";
import { h } from "./dom.js";
import { matcher } from "./filter.js";
import { dataCard, installsCard } from "./machines.js";
import { managersCard } from "./managers.js";
import { aside, badge, card, clusterLink, count, folded, meter, needsAttention, nothing, worstFirst } from "./parts.js";
import { racksCard } from "./racks.js";
import { rolloutsCard } from "./rollouts.js";
import { hueOf, site } from "./site.js";
import { tenantsCard } from "./tenants.js";
import { addressesCard, sessionsCard } from "./traffic.js";

/** @param {import("./place.js").Place} place */
export function overview(place) {
  const matches = matcher(place.filter);
  const hosts = site.hosts.all().filter(matches);
  const holders = new Set(hosts.map((host) => host.cluster));
  const clusters = site.clusters.all().filter((cluster) => holders.has(cluster.key) || matches(cluster));
  return [
    h("h1", { class: "unseen" }, "Site"),
    h("div", { class: "columns" },
      h("div", { class: "stack" }, attentionCard(), racksCard(hosts, place), rolloutsCard(),
        h("div", { class: "pairs" }, installsCard(hosts), dataCard(hosts), addressesCard(clusters), sessionsCard(hosts))),
      h("div", { class: "stack" }, clustersCard(clusters), backupsCard(), tenantsCard(), poolsCard(), managersCard())),
  ];
}

/** @param {import("./types.js").Cluster[]} clusters */
function clustersCard(clusters) {
  const all = site.clusters.all();
  if (site.forbidden.includes("clusters")) return card("Clusters", "", nothing("You may not read the clusters of this namespace."));
  if (all.length === 0) return card("Clusters", "", nothing(site.scope.acts && !site.scope.missing ? "No clusters yet. Make one with `muster apply -f FILE`." : "No clusters."));
  const total = clusters.length === all.length ? count(all.length) : `${count(clusters.length)} of ${count(all.length)}`;
  return card("Clusters", aside(total), clusters.length === 0 ? nothing("No cluster matches the filter.") : folded("clusters", worstFirst(clusters), 6, (shown) =>
    h("ul", { class: "rows" }, shown.map((cluster) => {
      const ready = cluster.groups.reduce((sum, group) => sum + group.ready, 0);
      const wanted = cluster.groups.reduce((sum, group) => sum + group.wanted, 0);
      return h("li", { "data-key": cluster.key },
        h("div", { class: "line" }, h("strong", {}, clusterLink(cluster.key)), badge(cluster.level, cluster.state)),
        h("div", { class: "line gauge quiet" }, meter(ready, wanted, "Hosts ready", hueOf(cluster.key)), h("span", {}, `${count(ready)} of ${count(wanted)} ready`)));
    }))));
}

function poolsCard() {
  if (!site.scope.viewsSite || site.forbidden.includes("pools")) return false;
  const pools = site.pools.all();
  if (pools.length === 0) return card("Pools", "", nothing("No Pools. Each cluster has the default ranges to itself."));
  return card("Pools", aside(count(pools.length)), folded("pools", worstFirst(pools), 5, (shown) =>
    h("ul", { class: "rows" }, shown.map((pool) => h("li", { "data-key": pool.name },
      h("div", { class: "line" },
        h("strong", {}, pool.name),
        h("span", { class: "quiet clipped", title: pool.ranges?.join(", ") }, [pool.use !== pool.name && pool.use, pool.ranges?.join(", ")].filter(Boolean).join(" · ")),
        needsAttention(pool) && badge(pool.level, pool.state)),
      (pool.usage ?? []).map((usage) => usageLine(usage, pool.usage?.length !== 1)))))));
}

/**
 * @param {import("./types.js").Usage} usage
 * @param {boolean} withFamily
 */
function usageLine({ family, used, free }, withFamily) {
  const total = used + Number(free);
  const size = total < 1e7 ? count(total) : total.toExponential(0).replace("+", "");
  return h("div", { class: "line gauge quiet" },
    meter(used, total, `${family} in use`, used >= 0.9 * total ? "warning" : ""),
    h("span", {}, `${count(used)} of ${size} ${withFamily ? family : "used"}`));
}
