// Draws descriptions of elements, touching only what differs, so that focus and selected text outlast each update.
// A string only ever becomes a text node or an attribute's value.

/** @typedef {Record<string, string | number | boolean | undefined>} Attributes A name that starts with -- is a CSS variable. */
/** @typedef {{tag: string, attributes: Attributes, children: (View | string)[]}} View */
/** @typedef {View | string | false | null | undefined} Child */

/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();

/**
 * @param {string} tag
 * @param {Attributes} attributes The attribute data-key keeps an element with its object when a list changes.
 * @param {...(Child | Child[])} children
 * @returns {View}
 */
export function h(tag, attributes, ...children) {
  return { tag, attributes, children: /** @type {(View | string)[]} */ (/** @type {Child[]} */ ([]).concat(...children).filter(Boolean)) };
}

/**
 * Makes children the content of parent. A view that is the same object as last time is not looked into.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function draw(parent, children) {
  const wanted = /** @type {(View | string)[]} */ (children.filter(Boolean));
  // Mostly the same things stand in the same order.
  let next = parent.firstChild;
  let done = 0;
  for (; next && done < wanted.length && isFor(next, wanted[done]); next = next.nextSibling) update(next, wanted[done++]);
  if (!next && done === wanted.length) return;

  /** @type {Map<string, ChildNode>} */
  const spare = new Map();
  const [oldKeys, newKeys] = [keyMaker(), keyMaker()];
  const kept = next ? next.previousSibling : parent.lastChild;
  for (; next; next = next.nextSibling) spare.set(oldKeys(drawn.get(next) ?? ""), next);
  const nodes = wanted.slice(done).map((child) => {
    const key = spare.size > 0 ? newKeys(child) : "";
    const node = spare.get(key) ?? (typeof child === "string" ? new Text() : document.createElement(child.tag));
    spare.delete(key);
    update(node, child);
    return node;
  });
  for (const node of spare.values()) node.remove();
  next = kept ? kept.nextSibling : parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} node
 * @param {View | string} child
 */
function isFor(node, child) {
  const old = drawn.get(node);
  return typeof child === "string" ? !old : old === child || (old?.tag === child.tag && old.attributes["data-key"] === child.attributes["data-key"]);
}

/** @returns {(child: View | string) => string} A function that numbers the children that have the same tag and key. */
function keyMaker() {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return (child) => {
    const key = typeof child === "string" ? "" : `${child.tag} ${child.attributes["data-key"] ?? ""}`;
    const count = seen.get(key) ?? 0;
    seen.set(key, count + 1);
    return `${count} ${key}`;
  };
}

/**
 * @param {Node} node
 * @param {View | string} view
 */
function update(node, view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const old = drawn.get(element);
  if (old === view) return;
  drawn.set(element, view);
  for (const name in { ...old?.attributes, ...view.attributes }) {
    const value = view.attributes[name];
    if (value === old?.attributes[name]) continue;
    if (name.startsWith("--")) element.style.setProperty(name, String(value ?? ""));
    else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  if (view.children.length > 0 || element.firstChild) draw(element, view.children);
}

/**
 * @param {string} id
 * @returns {HTMLElement} An element of index.html.
 */
export function byID(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {EventTarget | null} target
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function closest(target, selector) {
  return target instanceof Element ? target.closest(selector) : null;
}
