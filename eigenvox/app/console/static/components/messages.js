// Errors, notes and empty states.

import { setChildren, h } from "../dom.js";
import { createIcon } from "../icons.js";
import { getViewSignal } from "../navigation.js";

/** The service's messages put commands between backticks. */
export const renderInlineCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export function createNotice(tone, text, ...actions) {
  const role = tone === "bad" ? "alert" : null;
  return h(
    `div.notice.${tone}`,
    { role },
    createIcon("notice"),
    h("div", h("p", renderInlineCode(text)), createActionRow(...actions)),
  );
}

export function createEmptyState(iconName, title, text, ...actions) {
  return h(
    "div.empty",
    h("span.icon-circle", createIcon(iconName)),
    h("h2", title),
    h("p", renderInlineCode(text)),
    createActionRow(...actions),
  );
}

export const createActionRow = (...actions) => actions.some(Boolean) && h("div.actions", actions);

export const createScopeRefusal = (scope) =>
  h(
    "section.card",
    createEmptyState(
      "notice",
      "Your key may not do this",
      `It needs a key with the scope ${scope}. \`eigenvox keys create NAME --scope ${scope}\` creates one.`,
    ),
  );

/** Outlives the views, so that it can report a request whose view was left. */
export const toastRegion = h("div.toast-region", { role: "status" });

/** A toast with the tone `good` fades out. Others stay until they are dismissed or replaced, or the view is left. */
export function announce(text, tone = "good") {
  const dismissButton =
    tone !== "good" &&
    h("button.quiet", { "aria-label": "Dismiss", onclick: () => setChildren(toastRegion) }, createIcon("bad"));
  const icon = createIcon(tone === "good" ? "good" : "notice");
  const toast = h(`div.toast.${tone}`, icon, h("p", renderInlineCode(text)), dismissButton);
  setChildren(toastRegion, toast);
  if (dismissButton) getViewSignal().addEventListener("abort", () => toast.remove());
}
