// Moving among the racks. They are one stop for Tab, and the arrow keys do the rest.

import { byID, closest, draw, h } from "./dom.js";
import { shortName } from "./parts.js";
import { to } from "./place.js";
import { byName, site } from "./site.js";

/** @type {HTMLElement | null} */
let cursor = null;
/** @type {HTMLElement | null} */
let tipped = null;

/**
 * Draws, and keeps the racks reachable by Tab, the tip true, and the focus at its host or else the nearest.
 * @param {() => void} drawing
 */
export function keepingCursor(drawing) {
  const focused = cursor !== null && document.activeElement === cursor;
  drawing();
  if (!cursor?.isConnected) {
    const name = cursor?.dataset.host ?? "";
    const cells = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-host]")]);
    const nearest = focused && (cellOf(name) ?? cells.find((cell) => byName(cell.dataset.host ?? "", name) > 0) ?? cells.at(-1));
    setCursor(nearest || (cells[0] ?? null));
  }
  if (focused && document.activeElement === document.body) (cursor ?? byID("filter")).focus({ preventScroll: true });
  showTip(tipped?.isConnected ? tipped : null);
}

/**
 * @param {string} name
 * @returns {HTMLElement | null}
 */
export const cellOf = (name) => document.querySelector(`[data-host="${CSS.escape(name)}"]`);

export function listenInRacks() {
  document.addEventListener("click", ({ target }) => {
    const cell = closest(target, "[data-host]");
    if (cell) location.hash = to({ host: cell.dataset.host });
  });
  document.addEventListener("focusin", ({ target }) => {
    const cell = closest(target, "[data-host]");
    if (cell) setCursor(cell);
    showTip(cell);
  });
  document.addEventListener("pointerover", ({ target }) => showTip(closest(target, "[data-host]")));
  document.addEventListener("scroll", () => showTip(tipped), { passive: true });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") showTip(null);
    const cell = closest(event.target, "[data-host]");
    const next = cell && !event.altKey && !event.ctrlKey && !event.metaKey && neighbour(cell, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

/** @param {HTMLElement | null} cell */
function setCursor(cell) {
  cursor?.setAttribute("tabindex", "-1");
  cursor = cell;
  cursor?.setAttribute("tabindex", "0");
}

/** @param {Element | null | undefined} rack */
const cellsOf = (rack) => /** @type {HTMLElement[]} */ ([...(rack?.lastElementChild?.children ?? [])]);

/**
 * @param {HTMLElement[]} elements
 * @returns {number} How many lie in the first row.
 */
function columnsOf(elements) {
  const second = elements.findIndex((element) => element.offsetTop !== elements[0].offsetTop);
  return second < 0 ? elements.length : second;
}

/**
 * @param {HTMLElement} cell
 * @param {string} key
 * @returns {HTMLElement | undefined} Where a key leads, or undefined for a key that means nothing here.
 */
function neighbour(cell, key) {
  const rack = /** @type {HTMLElement} */ (cell.closest(".rack"));
  const racks = /** @type {HTMLElement[]} */ ([...byID("racks").children]);
  const cells = cellsOf(rack);
  const [at, columns] = [cells.indexOf(cell), columnsOf(cells)];
  const column = at % columns;
  /**
   * @param {number} step How many racks on.
   * @param {number} index
   */
  const inRack = (step, index) => {
    const there = cellsOf(racks[racks.indexOf(rack) + step]);
    return there[Math.min(index, there.length - 1)] ?? cell;
  };
  switch (key) {
    case "ArrowRight": return (column < columns - 1 && cells[at + 1]) || inRack(1, at - column);
    case "ArrowLeft": return column > 0 ? cells[at - 1] : inRack(-1, at + columns - 1);
    case "ArrowDown": return cells[at + columns] ?? inRack(columnsOf(racks), column);
    case "ArrowUp": return cells[at - columns] ?? inRack(-columnsOf(racks), Infinity);
    case "PageDown": return inRack(1, 0);
    case "PageUp": return inRack(-1, 0);
    case "Home": return cellsOf(racks[0])[0];
    case "End": return cellsOf(racks.at(-1)).at(-1);
  }
}

/** @param {HTMLElement | null} cell */
function showTip(cell) {
  tipped = cell;
  const tip = byID("tip");
  const host = site.hosts.get(cell?.dataset.host ?? "");
  tip.hidden = !host;
  if (!cell || !host) return;
  draw(tip, [
    h("div", { class: "line" }, h("strong", {}, host.name), h("span", {}, host.state)),
    host.cluster && h("div", {}, `${shortName(host.cluster)} · ${host.group}`),
    host.address && h("div", {}, host.address),
  ]);
  const box = cell.getBoundingClientRect();
  const fitsRight = box.right + tip.offsetWidth + 24 < innerWidth;
  tip.style.left = `${fitsRight ? box.right + 8 : Math.max(4, box.left - tip.offsetWidth - 8)}px`;
  tip.style.top = `${Math.min(box.top, innerHeight - tip.offsetHeight - 4)}px`;
}
