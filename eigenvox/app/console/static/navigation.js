// Every view and form has a URL fragment, such as #verify?speaker=ann, so the browser's history works.

let viewController = new AbortController();

/** Returns a signal that aborts when the user leaves the current view. */
export const getViewSignal = () => viewController.signal;

export function resetViewSignal() {
  viewController.abort();
  viewController = new AbortController();
}

export const buildHref = (viewName, query) => `#${viewName}${query ? `?${new URLSearchParams(query)}` : ""}`;
export const reloadView = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** Makes the current view's list load again, after a change that it may not show. */
export const invalidateLists = () => dispatchEvent(new Event("listsinvalidated"));

/** Replaces the current history entry, so that Back does not reopen a submitted form. */
export function navigateTo(viewName, query) {
  history.replaceState(null, "", buildHref(viewName, query));
  reloadView();
}
