// One cluster's page. What blocks it comes first.

import { snapshotsCard } from "./backups.js";
import { h } from "./dom.js";
import { labelOf, matcher } from "./filter.js";
import { ago, aside, badge, card, conditionList, count, factList, folded, hostLink, hostMark, meter, needsAttention, nothing, prose, table, verdict, worstFirst } from "./parts.js";
import { to } from "./place.js";
import { labelKeys, rackKey } from "./racks.js";
import { byName, hueOf, site } from "./site.js";
import { addressesCard, sessionsCard } from "./traffic.js";

/** @typedef {import("./types.js").Cluster} Cluster */
/** @typedef {import("./types.js").App} App */
/** @typedef {import("./place.js").Place} Place */

/** @param {Place} place */
export function clusterPage(place) {
  const cluster = site.clusters.get(place.cluster);
  const back = h("a", { class: "back", href: to({ cluster: "", filter: "" }) }, "← Site");
  if (!cluster) return [back, nothing(`There is no cluster ${place.cluster}. It may have been deleted.`)];
  const apps = site.apps.all().filter((app) => app.cluster === cluster.key);
  return [
    back,
    h("div", { class: "title" },
      h("i", { class: `mark ${hueOf(cluster.key)}` }),
      h("h1", {}, cluster.name),
      cluster.level === "fine" && badge(cluster.level, cluster.state),
      aside(`namespace ${cluster.namespace}`),
      cluster.version && aside(`Kubernetes ${cluster.version}`),
      cluster.template && aside(`template ${cluster.template.name}, revision ${cluster.template.revision}`),
      cluster.created && h("span", { class: "quiet" }, "made ", ago(cluster.created))),
    verdict(cluster),
    h("div", { class: "columns", "data-key": "cluster" },
      h("div", { class: "stack" }, nodesCard(cluster, place), appsCard(apps), eventsCard(cluster, apps)),
      h("div", { class: "stack" },
        card("Conditions", "", conditionList(cluster.conditions)),
        card("Endpoints", "", cluster.endpoints.length > 0 ? factList(cluster.endpoints) : nothing("None until the cluster has hosts.")),
        addressesCard([cluster]), sessionsCard(site.hosts.all().filter((host) => host.cluster === cluster.key)), snapshotsCard(cluster))),
  ];
}

/**
 * @param {Cluster} cluster
 * @param {Place} place
 */
function nodesCard(cluster, place) {
  const all = site.hosts.all().filter((host) => host.cluster === cluster.key);
  const order = new Map(cluster.groups.map((group, i) => [group.name, i]));
  /** @param {import("./types.js").Host} host */
  const rank = (host) => order.get(host.group ?? "") ?? order.size;
  const hosts = worstFirst(all.filter(matcher(place.filter)).sort((a, b) => rank(a) - rank(b)));
  const by = rackKey(labelKeys(all), place);
  const inRacks = to({ cluster: "", filter: `muster.dev/namespace=${cluster.namespace} muster.dev/cluster=${cluster.name}` });
  return card("Nodes",
    [aside(hosts.length === all.length ? count(all.length) : `${count(hosts.length)} of ${count(all.length)}`),
      all.length > 0 && h("a", { class: "end", href: inRacks }, "Show in the racks")],
    h("ul", { class: "groups" }, cluster.groups.map((group) => h("li", { "data-key": group.name },
      h("strong", {}, group.name),
      meter(group.ready, group.wanted, `${group.name} ready`, hueOf(cluster.key)),
      aside(tally(group, all))))),
    hosts.length === 0 ? nothing(all.length === 0 ? "The cluster holds no hosts." : "No node matches the filter.")
      : folded("nodes", hosts, 12, (shown) => table(["Host", "State", "Group", by.replace(/^./, (first) => first.toUpperCase()), "Address", "Detail"], shown.map((host) => ({
        key: host.name,
        cells: [hostLink(host), h("span", { class: "named" }, hostMark(host), host.state), host.group, labelOf(host, by), host.address, prose(host.cause ?? host.data)],
      })))));
}

/**
 * @param {import("./types.js").Group} group It counts every standby that it holds, whether or not that could step in.
 * @param {import("./types.js").Host[]} hosts
 */
function tally({ name, ready, wanted, standby, kept }, hosts) {
  const out = Math.min(standby, hosts.filter((host) => host.group === name && host.standby && needsAttention(host) && host.state !== "degraded").length);
  return [
    `${count(ready)} of ${count(wanted)} ready`, standby > out && `${count(standby - out)} standing by`,
    out > 0 && `${count(out)} on standby but out of service`, kept > 0 && `${count(kept)} kept for data`,
  ].filter(Boolean).join(", ");
}

/** @param {App[]} apps */
function appsCard(apps) {
  if (apps.length === 0) return card("Apps", "", nothing("No Apps. What is deployed with kubectl does not show here."));
  return card("Apps", aside(count(apps.length)), folded("apps", worstFirst(apps), 10, (shown) =>
    table(["App", "State", "Pods", "Published", "Detail"], shown.map((app) => ({
      key: app.name,
      cells: [h("strong", {}, app.name), badge(app.level, app.state), `${app.ready} of ${app.wanted}`,
        (app.endpoints ?? []).map((endpoint) => h("div", {}, endpoint)), app.level !== "fine" && prose(app.cause)],
    })))));
}

/**
 * @param {Cluster} cluster
 * @param {App[]} apps
 */
function eventsCard(cluster, apps) {
  const subjects = new Set([cluster, ...apps].map((object) => object.uid));
  const events = site.events.all().filter((event) => subjects.has(event.about)).reverse().sort((a, b) => byName(b.time ?? "", a.time ?? ""));
  if (events.length === 0) return card("Events", "", nothing("No recent events."));
  return card("Events", aside(count(events.length)), folded("events", events, 8, (shown) =>
    table(["When", "About", "Reason", "Message"], shown.map((event) => ({
      key: `${event.about} ${event.reason}`,
      cells: [ago(event.time), event.subject, event.warning ? badge("warning", event.reason) : event.reason,
        [...prose(event.message), event.count > 1 && aside(` ×${event.count}`)]],
    })))));
}
