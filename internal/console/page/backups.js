// How old the site's backups and the clusters' snapshots are.

import { h } from "./dom.js";
import { ago, aside, badge, bytes, card, clusterLink, count, duration, folded, needsAttention, nothing, worstFirst } from "./parts.js";
import { byName, site } from "./site.js";

/** @typedef {import("./types.js").Cluster} Cluster */
/** @typedef {import("./types.js").Diagnosis & {cluster: Cluster, last?: string, unreported?: boolean}} Standing */

/** A backup may take this long, or wait for those of other clusters. */
const graceSeconds = 900;

/** @returns {Standing[]} The manager's word on each cluster, unless its snapshots' age says worse. */
function standings() {
  /** @type {Map<string, string>} */
  const newest = new Map();
  // One that a wrong clock has dated ahead says nothing of how old the last one is.
  const horizon = Date.now() + 3600_000;
  for (const { of, time } of site.snapshots.all()) if (time && time > (newest.get(of) ?? "") && Date.parse(time) < horizon) newest.set(of, time);
  return site.clusters.all().map((cluster) => {
    const last = newest.get(cluster.uid);
    const said = cluster.conditions.find(({ type }) => type === "BackedUp");
    if (said && needsAttention(said)) return { cluster, last, level: said.level, state: said.reason, cause: said.message, unreported: cluster.state !== said.reason };
    // A cluster that has never run has nothing to lose.
    const since = last ?? (cluster.groups.some((group) => group.ready > 0) ? cluster.created : null);
    const age = since ? (Date.now() - Date.parse(since)) / 1000 : 0;
    if (cluster.snapshotSeconds === 0 || age <= 2 * cluster.snapshotSeconds + graceSeconds || site.forbidden.includes("snapshots")) return { cluster, last, level: "fine", state: "" };
    const cause = `it has had no snapshot for ${duration(age)}, and one is due every ${duration(cluster.snapshotSeconds)}`;
    return { cluster, last, level: "warning", state: "SnapshotOverdue", cause, unreported: true };
  });
}

/** Leaves out what the cluster's own diagnosis already says. */
export const overdueSnapshots = () => standings().filter(({ unreported }) => unreported);

/** @returns {(import("./types.js").Diagnosis & {name: string})[]} The site's, if its newest is too old. */
export function overdueBackup() {
  const [[backups], taken] = [site.backups.all(), site.newestBackup.get("site")];
  const age = taken ? (Date.now() - Date.parse(taken)) / 1000 : 0;
  if (!backups || age <= 2 * backups.everySeconds + graceSeconds) return [];
  const cause = `the manager's newest backup is ${duration(age)} old, and one is due every ${duration(backups.everySeconds)}. Its log may say why`;
  return [{ name: "site", level: "warning", state: "BackupOverdue", cause }];
}

export function backupsCard() {
  const [backups] = site.backups.all();
  const clusters = worstFirst(standings().sort((a, b) => byName(a.last ?? "", b.last ?? "")));
  return (backups || clusters.length > 0) && card("Backups", "",
    backups && h("ul", { class: "rows" },
      siteLine(backups, "BackedUp", "Site, on the managers", ago(site.newestBackup.get("site") ?? null) || `every ${duration(backups.everySeconds)}`),
      siteLine(backups, "CopiedOffSite", "Site, off site", ago(backups.copied))),
    folded("backups", clusters, 3, (shown) => h("ul", { class: "rows" }, shown.map(({ cluster, last, level, state }) =>
      line(cluster.key, clusterLink(cluster.key), last ? ago(last) : cluster.snapshotSeconds ? "none yet" : "not scheduled", level !== "fine" && badge(level, state))))));
}

/**
 * @param {import("./types.js").Backups} backups
 * @param {string} type A condition's.
 * @param {string} title
 * @param {import("./dom.js").Child} when
 */
function siteLine({ conditions }, type, title, when) {
  const said = conditions.find((condition) => condition.type === type);
  return line(type, title, when, said && said.level !== "fine" && badge(said.level, said.reason));
}

/**
 * @param {string} key
 * @param {import("./dom.js").Child} subject
 * @param {import("./dom.js").Child} when
 * @param {import("./dom.js").Child} warning
 */
function line(key, subject, when, warning) {
  return h("li", { "data-key": key }, h("div", { class: "line wraps" }, h("strong", {}, subject), warning, when && h("span", { class: "quiet end" }, when)));
}

/** @param {Cluster} cluster */
export function snapshotsCard(cluster) {
  const snapshots = site.snapshots.all().filter(({ of }) => of === cluster.uid).sort((a, b) => byName(b.time ?? "", a.time ?? ""));
  const schedule = cluster.snapshotSeconds ? `every ${duration(cluster.snapshotSeconds)}` : "not scheduled";
  return card("Snapshots", [aside(count(snapshots.length)), h("span", { class: "quiet end" }, schedule)],
    snapshots.length === 0 ? nothing("None yet.") : folded("snapshots", snapshots, 3, (shown) => h("ul", { class: "rows" }, shown.map(({ name, cause, size, time }) =>
      h("li", { "data-key": name }, h("strong", {}, name), h("p", { class: "quiet" }, ago(time), ` · ${cause.toLowerCase()} · ${bytes(size)}`))))));
}
