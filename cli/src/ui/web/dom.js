// Builds elements, and updates the page in place so that focus, selection and scrolling survive.
// A string always becomes a text node: nothing here parses HTML.

/** @typedef {Node | string | null | false} Child */

/**
 * @param {string} tag With its classes, as in `p.note.wide`.
 * @param {Record<string, string | null>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  if (classes.length) made.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) setAttribute(made, key, value);
  made.append(...nodes(children));
  return made;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes `parent` hold these children. One with a `data-key` stays the same element wherever it moves.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, children) {
  const unused = [...parent.childNodes];
  const wanted = nodes(children).map((fresh) => {
    const index = unused.findIndex((old) => identity(old) === identity(fresh));
    return index < 0 ? fresh : copy(fresh, unused.splice(index, 1)[0]);
  });
  for (const old of unused) old.remove();
  wanted.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => (child ? [child instanceof Node ? child : new Text(child)] : []));
}

/** @param {Node} node */
function identity(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key}` : node.nodeName;
}

/**
 * @param {Node} fresh
 * @param {Node} old
 */
function copy(fresh, old) {
  if (fresh instanceof HTMLElement && old instanceof HTMLElement) {
    for (const key of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (old.getAttribute(key) !== fresh.getAttribute(key)) setAttribute(old, key, fresh.getAttribute(key));
    }
    update(old, [...fresh.childNodes]);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
  return old;
}

/**
 * @param {HTMLElement} target
 * @param {string} key
 * @param {string | null} value
 */
function setAttribute(target, key, value) {
  if (value === null) target.removeAttribute(key);
  // The Content-Security-Policy forbids the attribute, and allows the property.
  else if (key === "style") target.style.cssText = value;
  else target.setAttribute(key, value);
}
