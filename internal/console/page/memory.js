// What the reader has chosen, other than the place. It outlasts Back and reloading.

/** @param {string} name */
const recall = (name) => sessionStorage.getItem(name) ?? "";

export const chosenTheme = () => localStorage.getItem("theme") ?? "";

/** @param {string} theme */
export const chooseTheme = (theme) => localStorage.setItem("theme", theme);

/** @param {string} list */
export const isUnfolded = (list) => recall(`unfolded ${list}`) !== "";

/** @param {string} list */
export const toggleFold = (list) => sessionStorage.setItem(`unfolded ${list}`, isUnfolded(list) ? "" : "yes");

/** @param {string} page A cluster, or "" for the site. */
export const saveScroll = (page) => sessionStorage.setItem(`scroll ${page}`, String(scrollY));

/** @param {string} page */
export const restoreScroll = (page) => scrollTo(0, Number(recall(`scroll ${page}`)));
