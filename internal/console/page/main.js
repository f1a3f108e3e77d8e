// Puts the page together, and draws it again whenever the site or the place changes.

import { clusterPage } from "./cluster.js";
import { keepCursor, listenInRacks } from "./cursor.js";
import { byID, closest, draw } from "./dom.js";
import { hostPanel } from "./host.js";
import { overview } from "./overview.js";
import { badge, nothing, prose, shortName, unfolded } from "./parts.js";
import { adjust, here, to } from "./place.js";
import { follow, site } from "./site.js";

const filter = /** @type {HTMLInputElement} */ (byID("filter"));
const panel = /** @type {HTMLDialogElement} */ (byID("host"));
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let shownCluster = here().cluster;
let scheduled = false;

const otherTheme = () => ((here().theme || (systemIsDark.matches ? "dark" : "light")) === "dark" ? "light" : "dark");

function schedule() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    render();
  });
}

function render() {
  const place = here();
  drawFrame(place);
  const main = byID("main");
  if (!site.loaded) draw(main, [!site.trouble && nothing("Loading the site…")]);
  else draw(main, place.cluster ? clusterPage(place) : overview(place));
  const chooser = document.querySelector("select");
  if (chooser && chooser.value !== chooser.dataset.value) chooser.value = chooser.dataset.value ?? "";
  keepCursor();

  const withPanel = site.loaded && place.host !== "";
  if (withPanel) draw(panel, hostPanel(place.host));
  if (withPanel && !panel.open) panel.showModal();
  if (!withPanel && panel.open) panel.close();
  if (place.cluster !== shownCluster) {
    shownCluster = place.cluster;
    main.focus();
    scrollTo(0, 0);
  }
}

/** @param {import("./place.js").Place} place */
function drawFrame(place) {
  document.documentElement.dataset.theme = place.theme;
  document.title = `${place.cluster ? shortName(place.cluster) : site.title} · Muster`;
  if (filter.value !== place.filter) filter.value = place.filter;
  byID("home").setAttribute("href", to({ cluster: "", host: "", filter: "" }));
  draw(byID("title"), [site.title]);
  draw(byID("theme"), [otherTheme() === "dark" ? "Dark" : "Light"]);
  draw(byID("live"), [site.trouble ? badge("blocked", "Not live") : site.loaded ? badge("fine", "Live") : badge("busy", "Loading")]);
  draw(byID("trouble"), prose(site.trouble && site.loaded ? `${site.trouble} This is the last that was seen.` : site.trouble));
  byID("trouble").hidden = !site.trouble;
}

filter.addEventListener("input", () => adjust({ filter: filter.value }));
filter.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  render();
  const first = document.querySelector("[data-host], tbody a");
  if (first instanceof HTMLElement) first.focus();
});
panel.addEventListener("cancel", () => adjust({ host: "" }));
document.addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && adjust({ by: target.value }));
document.addEventListener("click", ({ target }) => {
  if (target === panel || closest(target, "#close")) adjust({ host: "" });
  if (closest(target, "#theme")) adjust({ theme: otherTheme() });
  const list = closest(target, "[data-fold]")?.dataset.fold;
  if (list && !unfolded.delete(list)) unfolded.add(list);
  schedule();
});
document.addEventListener("keydown", (event) => {
  if (panel.open || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") adjust(here().filter ? { filter: "" } : { cluster: "" });
  if (event.key !== "/" || event.target === filter) return;
  event.preventDefault();
  filter.focus();
  filter.select();
});
addEventListener("hashchange", schedule);
systemIsDark.addEventListener("change", schedule);
// Ages move on even when nothing else does.
setInterval(schedule, 30_000);
listenInRacks();
follow(schedule);
schedule();
