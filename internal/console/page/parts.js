// Small pieces that several views share.

import { h } from "./dom.js";
import { isUnfolded } from "./memory.js";
import { to } from "./place.js";
import { hueOf } from "./site.js";

/** @typedef {import("./dom.js").View} View */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./types.js").Level} Level */

const urgency = ["blocked", "warning", "busy", "fine"];
const numbers = new Intl.NumberFormat("en");

/** @param {number | bigint} number */
export const count = (number) => numbers.format(number);

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {{level: Level}} object */
export const needsAttention = ({ level }) => level === "blocked" || level === "warning";

/**
 * @template {{level: Level}} Item
 * @param {Item[]} items
 */
export const worstFirst = (items) => [...items].sort((a, b) => urgency.indexOf(a.level) - urgency.indexOf(b.level));

/** @param {string} key A cluster's namespace and name. */
export const shortName = (key) => key.replace(/^default\//, "");

/**
 * @param {Level} level
 * @param {string} word
 */
export const badge = (level, word) => h("span", { class: `badge ${level}` }, h("span", {}, word));

/** @param {import("./types.js").Host} host */
export const hostMark = (host) => h("i", { class: `mark ${host.state} ${hueOf(host.cluster)}` });

/** @param {import("./types.js").Host} host */
export const hostLink = (host) => h("a", { href: to({ host: host.name }), "data-key": host.name }, host.name);

/** @param {string} key */
export const clusterLink = (key) =>
  h("a", { class: "named", href: to({ cluster: key, host: "", filter: "" }) }, h("i", { class: `mark ${hueOf(key)}` }), h("span", {}, shortName(key)));

/** @param {string} text */
export const nothing = (text) => h("p", { class: "nothing" }, prose(text));

/**
 * @param {string} [text] A message, which has its commands between backticks.
 * @returns {Child[]}
 */
export function prose(text = "") {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));
}

/** @param {number} seconds */
export function duration(seconds) {
  const [amount, unit] = seconds < 60 ? [seconds, "s"] : seconds < 3600 || (seconds < 7200 && seconds % 3600 >= 60) ? [seconds / 60, "min"]
    : seconds < 172_800 ? [seconds / 3600, "h"] : [seconds / 86_400, "days"];
  return `${Math.floor(amount)} ${unit}`;
}

/** @param {string | null} time */
export function ago(time) {
  if (!time) return "";
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, seconds < 60 ? "just now" : `${duration(seconds)} ago`);
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${Number((size / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {string} [command] */
export const nextStep = (command) => command && h("p", { class: "quiet" }, "Look further: ", h("code", {}, command));

/**
 * @param {string} title
 * @param {Child | Child[]} beside
 * @param {...(Child | Child[])} content
 */
export function card(title, beside, ...content) {
  return h("section", { class: "card", "data-key": title, "aria-label": title }, h("div", { class: "heading" }, h("h2", {}, title), beside), ...content);
}

/** @param {string} text */
export const aside = (text) => h("span", { class: "quiet" }, text);

/**
 * Shows the start of a long list, and a button for the rest.
 * @template Item
 * @param {string} name
 * @param {Item[]} items
 * @param {number} most
 * @param {(shown: Item[]) => View} view
 * @returns {Child[]}
 */
export function folded(name, items, most, view) {
  if (items.length <= most + 1) return [view(items)];
  const whole = isUnfolded(name);
  return [
    view(whole ? items : items.slice(0, most)),
    h("button", { class: "more", type: "button", "data-fold": name, "aria-expanded": String(whole) }, whole ? "Show fewer" : `Show all ${count(items.length)}`),
  ];
}

/**
 * @param {string[]} headings
 * @param {{key: string, cells: (Child | Child[])[]}[]} rows
 */
export function table(headings, rows) {
  return h("div", { class: "scrolls" }, h("table", {},
    h("thead", {}, h("tr", {}, headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", {}, rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map((cell) => h("td", {}, cell)))))));
}

/** @param {import("./types.js").Fact[]} facts */
export function factList(facts) {
  return h("dl", { class: "facts" }, facts.flatMap(({ label, values }) => [h("dt", {}, label), h("dd", {}, values.map((value) => h("div", {}, value)))]));
}

/** @param {import("./types.js").Condition[]} conditions */
export function conditionList(conditions) {
  return h("ul", { class: "rows" }, conditions.map((c) => h("li", { "data-key": c.type },
    h("div", { class: "line" }, h("strong", {}, c.type), h("span", { class: "quiet" }, ago(c.since)), badge(c.level, c.level === "fine" ? c.status : c.reason)),
    c.message && h("p", { class: "quiet" }, prose(c.message)))));
}

/**
 * @param {number} part
 * @param {number} whole
 * @param {string} label
 * @param {string} tone A class.
 */
export function meter(part, whole, label, tone) {
  const share = whole > 0 ? Math.min(100, (100 * part) / whole) : 0;
  return h("div", { class: `meter ${tone}`, role: "meter", "aria-label": label, "aria-valuenow": Math.round(share), "--share": part > 0 ? `max(3px, ${share}%)` : "0%" });
}

/**
 * Says why something is not fine, and what to run.
 * @param {import("./types.js").Diagnosis} diagnosis
 */
export function verdict({ level, state, cause, next }) {
  return level !== "fine" && h("section", { class: `verdict ${level}`, "data-key": "verdict", "aria-label": "What blocks it" },
    badge(level, state),
    cause && h("p", {}, prose(cause)),
    nextStep(next));
}
