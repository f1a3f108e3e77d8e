// Keeps the page's copy of the site current, and knows whether it is.

import { apply, site } from "./site.js";

const [retryAfter, checkEvery, longestGrace] = [1000, 250, 120_000];
const silent = "The console does not answer. Check the link to it, such as an SSH forward. Trying again.";
const stopped = "`muster console` has stopped, or cannot be reached. If it has stopped, run it again and open the address that it prints.";

/** @type {EventSource | undefined} */
let stream;
/** What the last message says is as of this time, and may be believed for life. Until one has come, the time is that of connecting. */
let asOf = 0;
let life = 10_000;
/** Why the page has nothing current from the console. */
let broken = "";

// Date goes on while the machine sleeps, and may also be set back.
const isOverdue = () => Math.abs(Date.now() - asOf) > life;

/** @returns {string} Why the page may be out of date, or "". */
export const trouble = () => broken || (isOverdue() ? silent : site.trouble);

export const isLive = () => site.loaded && !trouble();

/** @param {() => void} changed Draws the page. */
export function follow(changed) {
  let [retry, opened] = [0, 0];
  /** How long a new connection gets to catch up. It grows, since a large site may take long over a slow link. */
  let grace = life;
  /**
   * @param {string} why
   * @param {number} pause
   */
  const reconnect = (why, pause) => {
    stream?.close();
    clearTimeout(retry);
    [broken, opened] = [why, Date.now()];
    // A browser allows six connections to one server, so a hidden tab gives its own up.
    if (!document.hidden) retry = setTimeout(connect, pause);
    changed();
  };
  const connect = () => {
    let first = true;
    asOf = opened = Date.now();
    stream = new EventSource("changes");
    stream.onmessage = (event) => {
      /** @type {import("./types.js").Message} */
      const message = JSON.parse(event.data);
      // When it arrived says nothing: it may have waited in a stalled link, or for a tab that slept.
      [asOf, life] = [opened + message.age, message.life];
      apply(message, first);
      first = false;
      if (!isOverdue()) [broken, grace] = ["", life];
      changed();
    };
    stream.onerror = () => reconnect(stopped, retryAfter);
  };
  setInterval(() => {
    if (document.hidden || !isOverdue()) return;
    if (Math.abs(Date.now() - opened) > grace) {
      grace = Math.min(2 * grace, longestGrace);
      reconnect(silent, 0);
    } else if (broken !== silent) {
      broken = silent;
      changed();
    }
  }, checkEvery);
  document.addEventListener("visibilitychange", () => reconnect("This tab was hidden, and is catching up.", 0));
  connect();
}
