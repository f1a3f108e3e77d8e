// The page's copy of the site.

/** @typedef {import("./types.js").Message} Message */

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
  /** @type {import("./types.js").Scope} */
  scope: { whole: false, namespaces: [], missing: "", admin: false, viewsSite: false, acts: false },
  newestBackup: /** @type {Table<string>} */ (new Table()),
  hues: /** @type {Table<number>} */ (new Table()),
  hosts: /** @type {Table<import("./types.js").Host>} */ (new Table()),
  clusters: /** @type {Table<import("./types.js").Cluster>} */ (new Table()),
  apps: /** @type {Table<import("./types.js").App>} */ (new Table()),
  pools: /** @type {Table<import("./types.js").Pool>} */ (new Table()),
  members: /** @type {Table<import("./types.js").Member>} */ (new Table()),
  storeMembers: /** @type {Table<import("./types.js").ExpectedMember>} */ (new Table()),
  seenMembers: /** @type {Table<import("./types.js").ExpectedMember>} */ (new Table()),
  templates: /** @type {Table<import("./types.js").Template>} */ (new Table()),
  tenants: /** @type {Table<import("./types.js").Tenant>} */ (new Table()),
  backups: /** @type {Table<import("./types.js").Backups>} */ (new Table()),
  snapshots: /** @type {Table<import("./types.js").Snapshot>} */ (new Table()),
  events: /** @type {Table<import("./types.js").SiteEvent>} */ (new Table()),
};

/**
 * @param {string | undefined} cluster
 * @returns {string} A class.
 */
export function hueOf(cluster) {
  const hue = site.hues.get(cluster ?? "");
  return hue === undefined ? "" : `hue${hue}`;
}

/**
 * @param {Message} message
 * @param {boolean} whole
 */
export function apply({ changes, title, loaded, trouble, forbidden, scope }, whole) {
  Object.assign(site, { title, loaded, trouble, forbidden, scope });
  site.hosts.apply(changes.hosts, whole);
  site.clusters.apply(changes.clusters, whole);
  site.hues.apply(changes.hues, whole);
  site.apps.apply(changes.apps, whole);
  site.pools.apply(changes.pools, whole);
  site.members.apply(changes.members, whole);
  site.storeMembers.apply(changes.storeMembers, whole);
  site.seenMembers.apply(changes.seenMembers, whole);
  site.templates.apply(changes.templates, whole);
  site.tenants.apply(changes.tenants, whole);
  site.backups.apply(changes.backups, whole);
  site.snapshots.apply(changes.snapshots, whole);
  site.newestBackup.apply(changes.newestBackup, whole);
  site.events.apply(changes.events, whole);
}
