// Runs the requests of one form or panel: its busy state, cancellation, errors and stale replies.

import { h, setChildren } from "../dom.js";
import { getViewSignal, invalidateLists } from "../navigation.js";
import { createErrorDisplay } from "./error-display.js";
import { announce } from "./messages.js";

const ABANDONED_WRITE_MESSAGE = "You stopped waiting, but the request was sent. The change may still be made.";

/**
 * `run` takes a task:
 *   label                    shown while the task is active
 *   isWrite                  whether it changes stored data
 *   request(signal)          `signal` aborts on Cancel; for a read, also on a newer task and on leaving the view
 *   onSuccess(result)        not called for a stale reply, that is, after any of those three
 *   onFailure(error)         called after an error, and without one on Cancel
 *   successMessage           announced even for a stale reply, as is a write's error
 *   createActions(error)     returns the elements to show with an error
 * `run` ignores the task while a write is active. `onStateChange` is called whenever a task starts or ends.
 */
export function createRunner(container, onStateChange) {
  const viewSignal = getViewSignal();
  const statusElement = h("p.busy", { "aria-live": "polite" });
  const errorDisplay = createErrorDisplay(container);
  let active = null; // `{task, controller}`

  function setActive(value) {
    active = value;
    const cancelLabel = active?.task.isWrite ? "Stop waiting" : "Cancel";
    const cancelButton = h("button.link", { type: "button", onclick: cancel }, cancelLabel);
    setChildren(statusElement, active && [h("span", active.task.label), cancelButton]);
    container.ariaBusy = Boolean(active);
    onStateChange?.(Boolean(active));
  }

  function cancel() {
    if (!active) return;
    const { task, controller } = active;
    controller.abort();
    setActive(null);
    if (task.isWrite) announce(ABANDONED_WRITE_MESSAGE, "unsure");
    task.onFailure?.();
  }

  async function run(task) {
    if (active?.task.isWrite) return;
    active?.controller.abort();
    const controller = new AbortController();
    const staleSignal = AbortSignal.any([controller.signal, viewSignal]);
    errorDisplay.clear();
    setActive({ task, controller });
    let result;
    try {
      result = await task.request(task.isWrite ? controller.signal : staleSignal);
    } catch (error) {
      if (!staleSignal.aborted) {
        setActive(null);
        task.onFailure?.(error);
        errorDisplay.show(error, ...[task.createActions?.(error)].flat());
      } else if (task.isWrite && error.name !== "AbortError") {
        announce(`${task.label.replace("…", "")} failed. ${error.message}`, "bad");
      }
      return;
    }
    if (task.successMessage) announce(task.successMessage);
    if (task.isWrite && viewSignal.aborted) invalidateLists();
    if (staleSignal.aborted) return;
    setActive(null);
    task.onSuccess?.(result);
  }

  return {
    statusElement,
    errorElement: errorDisplay.element,
    run,
    cancel,
    showError: errorDisplay.show,
    clearError: errorDisplay.clear,
    isWriting: () => Boolean(active?.task.isWrite),
  };
}

const loaders = new WeakMap(); // one runner for each container, so that a newer load supersedes an older one

/** Fills `container` with the result of `build(signal)`, or with its error and a retry button. */
export function loadInto(container, build) {
  if (!loaders.has(container)) loaders.set(container, createRunner(container));
  const runner = loaders.get(container);
  const retryButton = h("button", { onclick: () => loadInto(container, build) }, "Try again");
  setChildren(container, h("div.loading", runner.statusElement));
  return runner.run({
    label: "Loading…",
    request: build,
    onSuccess: (elements) => setChildren(container, elements),
    onFailure: (error) => setChildren(container, error ? runner.errorElement : h("div.loading", retryButton)),
    createActions: () => retryButton,
  });
}

/** Returns a new element, which `loadInto` fills. */
export function createAsyncContainer(build) {
  const container = h("div");
  loadInto(container, build);
  return container;
}
