// Each template's rollout, wave by wave.

import { h } from "./dom.js";
import { aside, badge, card, clusterLink, count, counted, folded, meter, prose, worstFirst } from "./parts.js";
import { site } from "./site.js";

/** @typedef {import("./types.js").Cluster} Cluster */
/** @typedef {import("./types.js").Template} Template */

export function rolloutsCard() {
  const templates = worstFirst(site.templates.all());
  return templates.length > 0 && card("Rollouts", aside(count(templates.length)), folded("rollouts", templates, 3, (shown) =>
    h("ul", { class: "rows" }, shown.map((template) => h("li", { "data-key": template.name },
      h("div", { class: "line wraps" },
        h("strong", {}, template.name),
        aside(`revision ${template.revision} on ${count(template.updated)} of ${counted(template.clusters, "cluster")}`),
        badge(template.level, template.state)),
      template.level !== "fine" && [h("p", { class: "quiet" }, prose(template.cause)), waves(template)])))));
}

/** @param {Template} template */
function waves(template) {
  const clusters = site.clusters.all().filter((cluster) => cluster.template?.name === template.name);
  const waveOf = new Map(clusters.map((cluster) => [cluster, template.waves.find(({ picks = [] }) => picks.every((pick) => holds(pick, cluster)))]));
  return h("ol", { class: "waves" }, template.waves.map((wave) => {
    const own = clusters.filter((cluster) => waveOf.get(cluster) === wave);
    const moving = own.filter((cluster) => cluster.template?.moving);
    const done = own.filter(({ template: pin }) => pin?.revision === template.revision && !pin.moving).length;
    const current = wave.name === template.wave;
    return (own.length > 0 || current) && h("li", { "data-key": wave.name, class: current ? template.level : "", "aria-current": current && "step" },
      h("div", { class: "line" }, h("strong", {}, wave.name), h("span", { class: "quiet end" }, `${count(done)} of ${count(own.length)}`)),
      meter(done, own.length, `${wave.name} done`, ""),
      worstFirst(moving).slice(0, 5).map((cluster) => h("div", { class: "line wraps" }, clusterLink(cluster.key), badge(cluster.level, cluster.state))),
      moving.length > 5 && aside(`and ${count(moving.length - 5)} more`));
  }));
}

/**
 * @param {import("./types.js").Requirement} requirement
 * @param {Cluster} cluster
 */
function holds({ key, operator, values = [] }, cluster) {
  const value = new Map(Object.entries({ ...cluster.labels, "muster.dev/namespace": cluster.namespace })).get(key);
  const listed = value !== undefined && values.includes(value);
  return { In: listed, NotIn: !listed, Exists: value !== undefined, DoesNotExist: value === undefined }[operator];
}
