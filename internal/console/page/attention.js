// All that needs attention. The filter does not apply here, so that it can hide no trouble.

import { overdueBackup, overdueSnapshots } from "./backups.js";
import { h } from "./dom.js";
import { absentManagers, knowsAllManagers } from "./managers.js";
import { aside, badge, card, clusterLink, count, counted, folded, hostLink, needsAttention, nextStep, prose, shortName, worstFirst } from "./parts.js";
import { to } from "./place.js";
import { site } from "./site.js";
import { isLive } from "./stream.js";

/** @typedef {import("./types.js").Diagnosis} Diagnosis */
/** @typedef {Diagnosis & {key: string, kind: string, subject: import("./dom.js").Child}} Concern */

export function attentionCard() {
  const concerns = worstFirst([
    ...blindSpots(),
    ...site.clusters.all().filter(needsAttention).map((cluster) => ({ ...cluster, kind: "cluster", subject: clusterLink(cluster.key) })),
    ...named("manager", absentManagers()),
    ...hostConcerns(),
    ...named("rollout", site.templates.all()),
    ...site.apps.all().flatMap(appConcerns),
    ...overdueSnapshots().map(({ cluster, ...overdue }) => ({ ...overdue, key: cluster.key, kind: "snapshots", subject: clusterLink(cluster.key) })),
    ...named("backups", site.backups.all().map((backups) => ({ ...backups, name: "site" }))),
    ...named("backup", overdueBackup()),
    ...named("tenant", site.tenants.all()),
    ...named("pool", site.pools.all()),
  ]);
  if (concerns.length === 0) return isLive() && calm();
  return card("Needs attention", aside(count(concerns.length)), folded("attention", concerns, 4, (shown) =>
    h("ul", { class: "rows concerns" }, shown.map(({ key, kind, subject, level, state, cause, next }) => h("li", { "data-key": `${kind} ${key}` },
      badge(level, state),
      h("div", { class: "subject" }, h("strong", {}, subject), aside(kind)),
      h("div", { class: "cause" }, h("p", {}, prose(cause)), nextStep(next)))))));
}

/** Says no more than this login can know. */
function calm() {
  const { whole, namespaces, admin } = site.scope;
  const unknown = whole && [!knowsAllManagers() && "managers that stopped before this console started", !admin && "BMCs",
    !site.newestBackup.get("site") && "the age of the site's backups"].filter(Boolean).join(", or ");
  const where = !whole ? ` in ${namespaces.join(", ")}` : unknown ? " in what you can see" : "";
  return h("p", { class: "calm" }, badge("fine", `Nothing needs attention${where}`), unknown && aside(`The page cannot tell about ${unknown}.`));
}

/** @returns {Concern[]} What the page should be able to see, and cannot. */
function blindSpots() {
  const { missing, namespaces } = site.scope;
  const lack = missing || (namespaces.length === 0 ? "this login may read no namespace" : "");
  const unread = site.forbidden.filter((kind) => kind !== "storeMembers" && kind !== "newestBackup").sort();
  return [
    ...named("", lack ? [{ name: "namespace", level: "blocked", state: "NotFound", cause: lack }] : []),
    ...named("", unread.map((name) => ({ name, level: "warning", state: "Unread", cause: `the manager does not let you read the ${name}, so trouble with them does not show here` }))),
  ];
}

/**
 * @param {string} kind
 * @param {(Diagnosis & {name: string})[]} objects
 * @returns {Concern[]}
 */
function named(kind, objects) {
  return objects.filter(needsAttention).map((object) => ({ ...object, key: object.name, kind, subject: object.name }));
}

/**
 * @param {import("./types.js").App} app
 * @returns {Concern[]} An App that waits for a cluster which does not exist would wait for ever.
 */
function appConcerns(app) {
  const name = shortName(app.cluster.replace(/\/.*/, "/") + app.name);
  if (!site.clusters.get(app.cluster)) {
    const cause = `it names the cluster ${shortName(app.cluster)}, which does not exist. Apply that, or correct the App's spec.cluster`;
    return named("app", [{ name, level: "warning", state: "NoCluster", cause }]);
  }
  return needsAttention(app) ? [{ ...app, key: name, kind: "app", subject: h("a", { href: to({ cluster: app.cluster, filter: "" }) }, name) }] : [];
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
