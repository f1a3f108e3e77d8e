// The first page: what needs attention, the racks, and beside them clusters, Pools and managers.

import { h } from "./dom.js";
import { matcher } from "./filter.js";
import { aside, badge, card, clusterLink, count, counted, folded, hostLink, meter, needsAttention, nothing, prose, worstFirst } from "./parts.js";
import { to } from "./place.js";
import { racksCard } from "./racks.js";
import { hueOf, site } from "./site.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./types.js").Host} Host */
/** @typedef {import("./types.js").Diagnosis & {key: string, kind: string, subject: Child}} Concern */

/** @param {import("./place.js").Place} place */
export function overview(place) {
  const matches = matcher(place.filter);
  const hosts = site.hosts.all().filter(matches);
  const holders = new Set(hosts.map((host) => host.cluster));
  const clusters = site.clusters.all().filter((cluster) => holders.has(cluster.key) || matches(cluster));
  return [
    h("h1", { class: "unseen" }, "Site"),
    h("div", { class: "columns" },
      h("div", { class: "stack" }, attentionCard(), racksCard(hosts, place)),
      h("div", { class: "stack" }, clustersCard(clusters), poolsCard(), managersCard())),
  ];
}

/** The filter does not apply here, so that it can hide no trouble. */
function attentionCard() {
  /** @type {Concern[]} */
  const concerns = worstFirst([
    ...site.clusters.all().filter(needsAttention).map((cluster) => ({ ...cluster, kind: "cluster", subject: clusterLink(cluster.key) })),
    ...hostConcerns(),
    ...site.apps.all().filter(needsAttention).map((app) => (
      { ...app, key: app.uid, kind: "app", subject: h("a", { href: to({ cluster: app.cluster, filter: "" }) }, app.name) })),
    ...site.pools.all().filter(needsAttention).map((pool) => ({ ...pool, key: pool.name, kind: "pool", subject: pool.name })),
  ]);
  if (concerns.length === 0) return !site.trouble && h("p", { class: "calm" }, badge("fine", "Nothing needs attention"));
  return card("Needs attention", aside(count(concerns.length)), folded("attention", concerns, 4, (shown) =>
    h("ul", { class: "rows concerns" }, shown.map(({ key, kind, subject, level, state, cause }) => h("li", { "data-key": `${kind} ${key}` },
      badge(level, state),
      h("div", { class: "subject" }, h("strong", {}, subject), aside(kind)),
      h("p", {}, prose(cause)))))));
}

/** @returns {Concern[]} One for each state, however many hosts are in it. */
function hostConcerns() {
  const troubled = site.hosts.all().filter(needsAttention);
  return [...new Set(troubled.map((host) => host.state))].map((state) => {
    const hosts = troubled.filter((host) => host.state === state);
    const [first] = hosts;
    if (hosts.length === 1) return { ...first, key: state, kind: "host", subject: hostLink(first) };
    const alike = hosts.every((host) => host.cause === first.cause);
    const subject = h("a", { href: to({ filter: `is:${state}` }) }, counted(hosts.length, "host"));
    return { ...first, key: state, kind: "", subject, cause: alike ? first.cause : `For one, ${first.name}: ${first.cause}` };
  });
}

/** @param {import("./types.js").Cluster[]} clusters */
function clustersCard(clusters) {
  const all = site.clusters.all();
  if (site.forbidden.includes("clusters")) return card("Clusters", "", nothing("You may not read the clusters of this namespace."));
  if (all.length === 0) return card("Clusters", "", nothing("No clusters yet. Make one with `muster apply -f FILE`."));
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
  if (site.forbidden.includes("pools")) return false;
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

function managersCard() {
  if (site.forbidden.includes("members")) return false;
  const members = site.members.all();
  return card("Managers", aside(count(members.length)), h("ul", { class: "rows" }, members.map((member) => h("li", { "data-key": member.name },
    h("div", { class: "line" },
      h("strong", {}, member.name),
      h("span", { class: "quiet clipped" }, member.address),
      member.leader && h("span", { class: "tag" }, "leader"),
      h("span", { class: "quiet end" }, counted(member.clusters, "cluster")))))));
}
