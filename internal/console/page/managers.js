// The managers that serve, and those that should.

import { h } from "./dom.js";
import { aside, badge, card, count, counted } from "./parts.js";
import { site } from "./site.js";

/** Only the embedded store has a list of the managers that there should be, and only an administrator may read it. */
export const knowsAllManagers = () => site.storeMembers.all().length > 0;

export function absentManagers() {
  return (knowsAllManagers() ? site.storeMembers : site.seenMembers).all()
    .filter(({ name, unhealthy }) => unhealthy || !site.members.get(name))
    .map(({ name, absent }) => ({ ...absent, name }));
}

export function managersCard() {
  if (!site.scope.viewsSite || site.forbidden.includes("members")) return false;
  const absent = absentManagers();
  const serving = site.members.all().filter((member) => !absent.some(({ name }) => name === member.name));
  const total = absent.length > 0 ? `${count(serving.length)} of ${count(serving.length + absent.length)}` : count(serving.length);
  return card("Managers", aside(total), h("ul", { class: "rows" },
    absent.map(({ name, level, state }) => h("li", { "data-key": name }, h("div", { class: "line" }, h("strong", {}, name), badge(level, state)))),
    serving.map((member) => h("li", { "data-key": member.name },
      h("div", { class: "line" },
        h("strong", {}, member.name),
        h("span", { class: "quiet clipped" }, member.address),
        member.leader && h("span", { class: "tag" }, "leader"),
        h("span", { class: "quiet end" }, counted(member.clusters, "cluster")))))));
}
