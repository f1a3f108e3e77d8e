// What the page shows lies in the URL's fragment, so that Back and reloading work.

/** @typedef {{cluster: string, host: string, filter: string, by: string}} Place */

let last = { hash: "", place: parse("") };

/** @returns {Place} */
export function here() {
  const { hash } = location;
  if (hash !== last.hash) last = { hash, place: parse(hash) };
  return last.place;
}

/**
 * @param {string} hash
 * @returns {Place}
 */
function parse(hash) {
  const fragment = new URLSearchParams(hash.slice(1));
  /** @param {keyof Place} name */
  const get = (name) => fragment.get(name) ?? "";
  return { cluster: get("cluster"), host: get("host"), filter: get("filter"), by: get("by") };
}

/**
 * @param {Partial<Place>} change
 * @returns {string} A link to here, but for the change.
 */
export function to(change) {
  // An empty fragment would scroll to the top.
  return `#${String(new URLSearchParams(Object.entries({ ...here(), ...change }).filter(([, value]) => value))) || "/"}`;
}

/**
 * Goes somewhere without adding a step for Back.
 * @param {Partial<Place>} change
 */
export function adjust(change) {
  location.replace(to(change));
}
