// Builds elements. Strings become text nodes, so user input is never parsed as HTML.

/** `h("a.button", {href, onclick}, "text", child)`. The attributes are optional; null and false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, ...children);
}

/** `pairs` are `[term, description]`. */
export const createDescriptionList = (className, pairs) =>
  h(
    `dl.${className}`,
    pairs.map(([term, description]) => h("div", h("dt", term), h("dd", description))),
  );

/** If this removes the focused element, the nearest visible ancestor gets the focus. */
export function setChildren(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (focused) moveFocus(focused.isConnected ? focused : element);
  return element;
}

/** Focuses `element`, or its nearest visible ancestor, without scrolling. */
export function moveFocus(element) {
  while (element && !element.checkVisibility()) element = element.parentElement;
  if (element?.tabIndex < 0) element.tabIndex = -1; // makes an element without the attribute focusable
  element?.focus({ preventScroll: true });
}
