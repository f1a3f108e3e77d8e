// The page's copy of the site, kept current by the console's stream.

/** @typedef {import("./types.js").Message} Message */

const hues = 8;
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @template View */
class Table {
  /** @type {Map<string, View>} */
  #views = new Map();
  /** @type {string[] | undefined} */
  #order;
  /** @type {View[] | undefined} */
  #all;

  /**
   * @param {import("./types.js").Changes<View> | undefined} changes
   * @param {boolean} whole True if what is not among the changes is gone.
   */
  apply(changes, whole) {
    if (whole || changes) this.#all = undefined;
    if (whole) this.#views.clear();
    if (whole) this.#order = undefined;
    for (const [key, view] of Object.entries(changes ?? {})) {
      if (view === null || !this.#views.has(key)) this.#order = undefined;
      if (view === null) this.#views.delete(key);
      else this.#views.set(key, view);
    }
  }

  /** @param {string} key */
  get(key) {
    return this.#views.get(key);
  }

  /** @returns {View[]} In the order of their names, with h2 before h10. The array is shared. */
  all() {
    this.#order ??= [...this.#views.keys()].sort(byName);
    this.#all ??= this.#order.map((key) => /** @type {View} */ (this.#views.get(key)));
    return this.#all;
  }
}

export const site = {
  title: "",
  loaded: false,
  trouble: "",
  /** @type {string[]} */
  forbidden: [],
  hosts: /** @type {Table<import("./types.js").Host>} */ (new Table()),
  clusters: /** @type {Table<import("./types.js").Cluster>} */ (new Table()),
  apps: /** @type {Table<import("./types.js").App>} */ (new Table()),
  pools: /** @type {Table<import("./types.js").Pool>} */ (new Table()),
  members: /** @type {Table<import("./types.js").Member>} */ (new Table()),
  events: /** @type {Table<import("./types.js").SiteEvent>} */ (new Table()),
};

/** @type {Map<string, number>} */
const hueByCluster = new Map();

/**
 * @param {string | undefined} cluster
 * @returns {string} A class. A cluster keeps its own while the page is open.
 */
export function hueOf(cluster) {
  if (!cluster) return "";
  if (!hueByCluster.has(cluster)) hueByCluster.set(cluster, hueByCluster.size % hues);
  return `hue${hueByCluster.get(cluster)}`;
}

/**
 * @param {Message} message
 * @param {boolean} whole
 */
function apply({ changes, ...standing }, whole) {
  Object.assign(site, standing);
  site.hosts.apply(changes.hosts, whole);
  site.clusters.apply(changes.clusters, whole);
  site.apps.apply(changes.apps, whole);
  site.pools.apply(changes.pools, whole);
  site.members.apply(changes.members, whole);
  site.events.apply(changes.events, whole);
  if (!site.loaded) return;
  // Going by age gives the same colours after a reload.
  const unseen = site.clusters.all().filter((cluster) => !hueByCluster.has(cluster.key));
  for (const cluster of unseen.sort((a, b) => byName(a.created ?? "", b.created ?? ""))) hueOf(cluster.key);
}

/** @param {() => void} changed */
export function follow(changed) {
  /** @type {EventSource | undefined} */
  let stream;
  const connect = () => {
    stream?.close();
    // A browser allows six connections to one server, so a hidden tab gives its own up.
    if (document.hidden && stream) return;
    let first = true;
    stream = new EventSource("changes");
    stream.onmessage = (event) => {
      apply(JSON.parse(event.data), first);
      first = false;
      changed();
    };
    stream.onerror = () => {
      first = true;
      site.trouble = "`muster console` has stopped. Run it again, and open the address that it prints.";
      changed();
    };
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}
