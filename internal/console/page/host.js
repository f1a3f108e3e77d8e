// The panel about one host.

import { h } from "./dom.js";
import { card, clusterLink, conditionList, factList, hostMark, nothing, prose, verdict } from "./parts.js";
import { to } from "./place.js";
import { site } from "./site.js";

/** @param {string} name */
export function hostPanel(name) {
  const host = site.hosts.get(name);
  const title = h("div", { class: "title" },
    host && hostMark(host),
    h("h1", { id: "host-name" }, name),
    host?.level === "fine" && h("span", { class: "tag" }, host.state),
    h("button", { class: "plain end", id: "close", type: "button" }, "Close"));
  if (!host) return [h("div", { class: "stack" }, title, nothing("There is no such host, or it has left your clusters."))];
  const labels = Object.entries(host.labels ?? {}).filter(([key]) => !key.startsWith("muster.dev/"));
  return [h("div", { class: "stack" },
    title,
    host.cluster && h("p", { class: "line" }, h("span", { class: "clipped" }, clusterLink(host.cluster)), h("span", { class: "quiet" }, `group ${host.group}`)),
    verdict(host),
    card("Machine", "", factList(host.facts)),
    labels.length > 0 && card("Labels", "", h("p", { class: "labels" }, labels.map(([key, value]) =>
      h("a", { class: "tag", href: to({ cluster: "", host: "", filter: `${key}=${value}` }) }, `${key}=${value}`)))),
    host.conditions.length > 0 && card("Conditions", "", conditionList(host.conditions)),
    h("p", { class: "quiet" }, prose(`For its events: \`muster describe host ${name}\``)))];
}
