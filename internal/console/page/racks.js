// The site as racks of hosts. The fewer hosts pass the filter, the more is said about each.

import { h } from "./dom.js";
import { labelOf, matcher, wordsOf } from "./filter.js";
import { aside, card, count, counted, needsAttention, nothing, shortName, worstFirst } from "./parts.js";
import { to } from "./place.js";
import { byName, hueOf, site } from "./site.js";

/** @typedef {import("./types.js").Host} Host */
/** @typedef {import("./place.js").Place} Place */
/** @typedef {{name: string, hosts: number, perRack: number}} Density A rack of more than perRack takes a whole row. */

/** @type {Density[]} */
const densities = [
  { name: "slots", hosts: 160, perRack: 24 },
  { name: "tiles", hosts: 1600, perRack: 80 },
  { name: "dots", hosts: Infinity, perRack: 120 },
];
const mostRacks = 1000;
const states = [
  "active", "standby", "working", "wiping", "available", "cordoned", "off", "pending",
  "discovered", "installing", "erasing", "kept", "covered", "degraded", "quarantined", "failing", "silent",
];
const clusterLabel = "muster.dev/cluster";
const roles = new Map([["control-plane", "CP"], ["gateways", "GW"]]);

/** @type {WeakMap<Host, {density: Density, hue: string, view: import("./dom.js").View}>} */
const cells = new WeakMap();

/** @param {string} key A slot cuts off the end, and the name tells more than the namespace. */
const nameFirst = (key) => shortName(key).replace(/^(.*)\/(.*)$/, "$2 · $1");

/** @param {Host} host */
function describe(host) {
  return [host.name, host.state, host.cluster && `${shortName(host.cluster)} ${host.group}`, host.data && "holds data"].filter(Boolean).join(", ");
}

/**
 * @param {Host[]} shown The hosts that pass the filter.
 * @param {Place} place
 */
export function racksCard(shown, place) {
  const all = site.hosts.all();
  if (all.length === 0) {
    if (site.forbidden.includes("hosts")) return card("Hosts", "", nothing("You may not read the hosts."));
    return card("Hosts", "", nothing(!site.scope.whole ? "Your clusters hold no hosts." : "No hosts yet. An administrator adds them with `muster host enroll ADDRESS`."));
  }
  const keys = labelKeys(all);
  const by = rackKey(keys, place);
  const racks = racksOf(shown, by);
  const density = densities.find(({ hosts }) => shown.length <= hosts) ?? densities[0];
  const longestName = density.name === "slots" ? Math.max(0, ...shown.map((host) => host.name.length)) : 0;
  const total = shown.length === all.length ? count(all.length) : `${count(shown.length)} of ${count(all.length)}`;
  return card("Hosts", [aside(total), keys.length > 0 && groupChooser(keys, by)],
    legend(all, place),
    shown.length === 0 && nothing("No host matches the filter."),
    racks.length > mostRacks && nothing(`These are the first ${count(mostRacks)} of ${count(racks.length)} groups. Filter for the others.`),
    h("div", { id: "racks", class: `racks ${density.name}`, "--letters": Math.min(longestName, 28), role: "group", "aria-label": "Hosts. Move with the arrow keys" },
      racks.slice(0, mostRacks).map(([name, hosts]) => rack(by, name, hosts, density, racks.length === 1))));
}

/**
 * @param {string[]} keys
 * @param {Place} place
 * @returns {string} The label that makes a rack, or "".
 */
export function rackKey(keys, place) {
  return keys.includes(place.by) ? place.by : keys.find((key) => /(^|\/)rack$/.test(key)) ?? keys.find((key) => /(^|\/)zone$/.test(key)) ?? "";
}

/** @param {Host[]} hosts */
export function labelKeys(hosts) {
  /** @type {Set<string>} */
  const keys = new Set();
  for (const host of hosts) for (const key in host.labels) keys.add(key);
  return [...keys].sort(byName);
}

/**
 * @param {Host[]} hosts
 * @param {string} by
 * @returns {[string, Host[]][]} With the hosts that lack the label last.
 */
function racksOf(hosts, by) {
  /** @type {Map<string, Host[]>} */
  const racks = new Map();
  for (const host of hosts) {
    // Two namespaces may each have a cluster of one name.
    const name = by === clusterLabel ? shortName(host.cluster ?? "") : labelOf(host, by);
    if (!racks.get(name)?.push(host)) racks.set(name, [host]);
  }
  return [...racks].sort(([a], [b]) => Number(!a) - Number(!b) || byName(a, b));
}

/**
 * @param {string[]} keys
 * @param {string} by
 */
function groupChooser(keys, by) {
  return h("label", { class: "quiet end" }, "Group by ", h("select", { id: "by", "data-value": by },
    !by && h("option", { value: "" }, "nothing"),
    keys.map((key) => h("option", { value: key, "data-key": key }, key))));
}

/**
 * Counts the hosts in each state. Each entry switches that state's filter on or off.
 * @param {Host[]} all
 * @param {Place} place
 */
function legend(all, place) {
  const words = wordsOf(place.filter);
  const others = words.filter((word) => !word.startsWith("is:"));
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { state } of all.filter(matcher(others.join(" ")))) counts.set(state, (counts.get(state) ?? 0) + 1);
  return h("nav", { class: "legend", "aria-label": "Filter by state" }, states.map((state) => {
    const chosen = words.includes(`is:${state}`);
    const filter = (chosen ? others : [...others, `is:${state}`]).join(" ");
    return (chosen || counts.has(state)) && h("a", { href: to({ filter }), "data-key": state, "aria-current": chosen && "true" },
      h("i", { class: `mark ${state}` }), state, h("b", {}, count(counts.get(state) ?? 0)));
  }));
}

/**
 * @param {string} by
 * @param {string} name
 * @param {Host[]} hosts
 * @param {Density} density
 * @param {boolean} alone
 */
function rack(by, name, hosts, density, alone) {
  const title = name || (by ? `no ${by}` : "all");
  const troubled = worstFirst(hosts.filter(needsAttention));
  const summary = `${title}: ${counted(hosts.length, "host")}${troubled.length > 0 ? `, ${count(troubled.length)} in need of attention` : ""}`;
  const sharing = by === clusterLabel && name ? ["muster.dev/namespace", by] : [by];
  const filter = sharing.map((key) => `${key}=${labelOf(hosts[0], key)}`).join(" ");
  const wide = alone || hosts.length > density.perRack;
  return h("div", { class: `rack ${wide ? "wide" : ""} ${troubled[0]?.level ?? ""}`, "data-key": name, role: "group", "aria-label": summary },
    h("div", { class: "plate", title: summary },
      h("a", { href: by ? to({ filter }) : undefined, tabindex: -1 }, title),
      troubled.length > 0 && h("b", {}, count(troubled.length))),
    h("div", { class: "bays" }, hosts.map((host) => cell(host, density))));
}

/**
 * A host that has not changed gets the same view again, which costs nothing to draw.
 * @param {Host} host
 * @param {Density} density
 */
function cell(host, density) {
  const known = cells.get(host);
  const hue = hueOf(host.cluster);
  if (known?.density === density && known.hue === hue) return known.view;
  const attributes = { type: "button", tabindex: -1, "data-key": host.name, "data-host": host.name, "aria-label": describe(host) };
  const role = roles.get(host.group ?? "");
  const view = density.name !== "slots" ? h("button", { ...attributes, class: `mark ${host.state} ${hue}` })
    : h("button", { ...attributes, class: `slot is-${host.state} ${host.level} ${hue}` },
      h("i", { class: `mark ${host.state}` }),
      h("strong", {}, host.name),
      role && h("abbr", {}, role),
      host.data && h("i", { class: "disk", title: "holds data" }),
      h("span", {}, host.cluster && host.state === "active" ? nameFirst(host.cluster) : host.state));
  cells.set(host, { density, hue, view });
  return view;
}
