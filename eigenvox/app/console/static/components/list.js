// A list that loads page by page, and whose rows are removed without reloading it.

import { h, moveFocus, setChildren } from "../dom.js";
import { getViewSignal, invalidateLists } from "../navigation.js";
import { loadInto } from "./runner.js";

/** `loadPage(after, signal)` resolves to `{rows, next}`. */
export function createPagedList({ loadPage, emptyState }) {
  const list = h("section.card.flush");

  async function buildPage(after, signal) {
    const { rows, next } = await loadPage(after, signal);
    if (!rows.length && !after) return emptyState;
    const nextPage = h("div", h("button.more", { onclick: showMore }, "Show more"));
    async function showMore() {
      await loadInto(nextPage, (signal) => buildPage(next, signal));
      nextPage.querySelector("a, button")?.focus();
    }
    return [rows, next && nextPage];
  }

  const loadFirstPage = () => loadInto(list, (signal) => buildPage(null, signal));
  list.addEventListener("rowremoved", () => list.textContent || setChildren(list, emptyState));
  addEventListener("listsinvalidated", loadFirstPage, { signal: getViewSignal() });
  loadFirstPage();
  return list;
}

/** Removes `row`. If it had the focus, its neighbor gets it, and the page does not scroll. */
export function removeRow(row) {
  if (!row.isConnected) return invalidateLists(); // its list was replaced, and the new one may have a copy
  const { parentElement } = row;
  if (row.contains(document.activeElement))
    moveFocus(row.nextElementSibling ?? row.previousElementSibling ?? parentElement);
  row.remove();
  parentElement.dispatchEvent(new Event("rowremoved", { bubbles: true }));
}
