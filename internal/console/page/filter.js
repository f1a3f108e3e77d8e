// A filter is words that must all match: is:STATE, has:data, has:reservation, KEY=VALUE for a label, or else part of a name, an address or a label's value.

/** @typedef {import("./types.js").Host} Host */
/** @typedef {import("./types.js").Cluster} Cluster */

/** @type {WeakMap<Host | Cluster, string>} */
const texts = new WeakMap();

/**
 * @param {Host | Cluster} object
 * @param {string} key
 * @returns {string} The label's value, or "".
 */
export function labelOf({ labels = {} }, key) {
  return Object.hasOwn(labels, key) ? labels[key] : "";
}

/** @param {string} filter */
export function wordsOf(filter) {
  return filter.split(/\s+/).filter(Boolean);
}

/**
 * @param {string} filter
 * @returns {(object: Host | Cluster) => boolean}
 */
export function matcher(filter) {
  const tests = wordsOf(filter).map(testOf);
  return (object) => tests.every((test) => test(object));
}

/**
 * @param {string} word
 * @returns {(object: Host | Cluster) => boolean}
 */
function testOf(word) {
  const lower = word.toLowerCase();
  if (lower === "has:data") return (object) => "data" in object;
  if (lower === "has:reservation") return (object) => "reserved" in object;
  if (lower.startsWith("is:")) return ({ state, level }) => [state.toLowerCase(), level].includes(lower.slice(3));
  const equals = word.indexOf("=");
  if (equals > 0) return (object) => labelOf(object, word.slice(0, equals)) === word.slice(equals + 1);
  return (object) => textOf(object).includes(lower);
}

/** @param {Host | Cluster} object */
function textOf(object) {
  let text = texts.get(object);
  if (text === undefined) {
    const own = "key" in object ? [object.key, object.version] : [object.name, object.address, object.cluster, object.reserved, object.served];
    text = [...own, ...Object.values(object.labels ?? {})].join(" ").toLowerCase();
    texts.set(object, text);
  }
  return text;
}
