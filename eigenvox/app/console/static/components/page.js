// The parts that list views share: toolbars, rows and their buttons.

import { h } from "../dom.js";
import { createIcon } from "../icons.js";
import { hasScope } from "../session.js";
import { createScopeRefusal } from "./messages.js";

/** Returns the result of `render`, or a refusal if the key lacks `scope`. */
export const requireScope = (scope, render) => (hasScope(scope) ? render() : createScopeRefusal(scope));

/** `breadcrumb` is null, or `{href, label, title}`: a link to the parent page, and the title of this one. */
export const createToolbar = (breadcrumb, action) =>
  h(
    "div.toolbar",
    breadcrumb && h("div.breadcrumb", h("a", { href: breadcrumb.href }, breadcrumb.label), h("h2", breadcrumb.title)),
    action,
  );

export const createAddLink = (href, label) => h("a.button.primary", { href }, createIcon("add"), label);

/** `accessibleName` tells apart the links of different rows. */
export const createLinkButton = (href, label, accessibleName) =>
  h("a.button", { href, "aria-label": accessibleName }, label);

export const createDeleteButton = (name, onclick) =>
  h("button.quiet", { onclick, "aria-label": `Delete ${name}` }, createIcon("delete"));

/** Falsy entries of `notes` are skipped. */
export const createRow = ({ name, badge, notes, content, actions }) =>
  h(
    "article.row",
    h("div", h("h2", h("span.name", name), badge), notes && h("p.muted", notes.filter(Boolean).join(" · ")), content),
    actions && h("div.actions", actions),
  );
