// Puts the page together, and draws it again whenever the site or the place changes.

import { clusterPage } from "./cluster.js";
import { cellOf, keepingCursor, listenInRacks } from "./cursor.js";
import { byID, closest, draw } from "./dom.js";
import { wordsOf } from "./filter.js";
import { hostPanel } from "./host.js";
import { chooseTheme, chosenTheme, restoreScroll, saveScroll, toggleFold } from "./memory.js";
import { overview } from "./overview.js";
import { badge, nothing, prose, shortName } from "./parts.js";
import { adjust, here, to } from "./place.js";
import { site } from "./site.js";
import { follow, trouble } from "./stream.js";

const filter = /** @type {HTMLInputElement} */ (byID("filter"));
const panel = /** @type {HTMLDialogElement} */ (byID("host"));
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {string | undefined} The cluster whose page is drawn, "" for the site's, or nothing while that loads. */
let shownPage;
let scheduled = false;

const otherTheme = () => ((chosenTheme() || (systemIsDark.matches ? "dark" : "light")) === "dark" ? "light" : "dark");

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
  const page = site.loaded ? place.cluster : undefined;
  if (page !== shownPage && shownPage !== undefined) saveScroll(shownPage);
  keepingCursor(() => draw(main, !site.loaded ? [!trouble() && nothing("Loading the site…")] : place.cluster ? clusterPage(place) : overview(place)));
  const chooser = document.querySelector("select");
  if (chooser && chooser.value !== chooser.dataset.value) chooser.value = chooser.dataset.value ?? "";

  const withPanel = site.loaded && place.host !== "";
  if (withPanel) draw(panel, hostPanel(place.host));
  if (withPanel && !panel.open) panel.showModal();
  if (!withPanel && panel.open) panel.close();
  if (page !== shownPage && page !== undefined) {
    if (shownPage !== undefined) main.focus({ preventScroll: true });
    restoreScroll(page);
  }
  shownPage = page;
}

/** @param {import("./place.js").Place} place */
function drawFrame(place) {
  document.documentElement.dataset.theme = chosenTheme();
  document.title = `${place.cluster ? shortName(place.cluster) : site.title} · Muster`;
  if (filter.value !== place.filter) filter.value = place.filter;
  byID("home").setAttribute("href", to({ cluster: "", host: "", filter: "" }));
  draw(byID("title"), [site.title]);
  draw(byID("theme"), [otherTheme() === "dark" ? "Dark" : "Light"]);
  const why = trouble();
  draw(byID("live"), [why ? badge("blocked", "Not live") : site.loaded ? badge("fine", "Live") : badge("busy", "Loading")]);
  draw(byID("trouble"), prose(why && site.loaded ? `${why} This is the last that was seen.` : why));
  byID("trouble").hidden = !why;
}

filter.addEventListener("input", () => adjust({ filter: filter.value }));
filter.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  render();
  const names = wordsOf(filter.value.toLowerCase());
  const named = names.map((name) => cellOf(name) ?? document.querySelector(`tbody a[data-key="${CSS.escape(name)}"]`)).find(Boolean);
  const first = named ?? document.querySelector("[data-host], tbody a");
  if (first instanceof HTMLElement) first.focus();
});
panel.addEventListener("cancel", () => adjust({ host: "" }));
document.addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && adjust({ by: target.value }));
document.addEventListener("click", ({ target }) => {
  if (target === panel || closest(target, "#close")) adjust({ host: "" });
  if (closest(target, "#theme")) chooseTheme(otherTheme());
  const list = closest(target, "[data-fold]")?.dataset.fold;
  if (list) toggleFold(list);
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
// The browser would restore the scroll before there is anything to scroll.
history.scrollRestoration = "manual";
addEventListener("pagehide", () => shownPage !== undefined && saveScroll(shownPage));
systemIsDark.addEventListener("change", schedule);
// Ages move on even when nothing else does.
setInterval(schedule, 30_000);
listenInRacks();
// A hidden tab gets no frames, and would come back showing "Live".
follow(() => (document.hidden ? render() : schedule()));
schedule();
