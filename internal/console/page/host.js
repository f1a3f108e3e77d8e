// The panel about one host.

import { h } from "./dom.js";
import { card, clusterLink, conditionList, factList, hostMark, nothing, prose, verdict } from "./parts.js";
import { to } from "./place.js";
import { site } from "./site.js";
import { trouble } from "./stream.js";
import { sessionsCard } from "./traffic.js";

/** @param {string} name Becomes one word of a shell's command. */
const quoted = (name) => (/^\w[\w.-]*$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`);

/** @param {string} name */
export function hostPanel(name) {
  const host = site.hosts.get(name);
  const title = h("div", { class: "title" },
    host && hostMark(host),
    h("h1", { id: "host-name" }, name),
    host?.level === "fine" && h("span", { class: "tag" }, host.state),
    h("button", { class: "plain end", id: "close", type: "button" }, "Close"));
  // On a phone the panel covers the page, and with it the page's own warning.
  const stale = trouble() && h("p", { class: "stale", role: "alert" }, prose(`Not live. ${trouble()}`));
  if (!host) return [stale, h("div", { class: "stack" }, title, nothing("There is no such host, or it has left your clusters."))];
  const labels = Object.entries(host.labels ?? {}).filter(([key]) => !key.startsWith("muster.dev/"));
  return [stale, h("div", { class: "stack" },
    title,
    host.cluster && h("p", { class: "line wraps" }, clusterLink(host.cluster), h("span", { class: "quiet" }, `group ${host.group}`)),
    verdict(host),
    host.level === "fine" && host.cause && h("p", { class: "note" }, prose(host.cause)),
    host.data && card("Data", "", nothing(`It ${host.data}.`)),
    card("Machine", "", factList(host.facts)),
    host.hardware.length > 0 && card("Hardware", "", factList(host.hardware)),
    sessionsCard([host]),
    labels.length > 0 && card("Labels", "", h("p", { class: "labels" }, labels.map(([key, value]) =>
      h("a", { class: "tag", href: to({ cluster: "", host: "", filter: `${key}=${value}` }) }, `${key}=${value}`)))),
    host.conditions.length > 0 && card("Conditions", "", conditionList(host.conditions)),
    h("p", { class: "quiet note" }, prose(`For its events: \`muster describe host ${quoted(name)}\``)))];
}
