// A confirmation dialog for permanent deletion.

import { h, setChildren } from "../dom.js";
import { getViewSignal } from "../navigation.js";
import { createRunner } from "./runner.js";

/**
 * Resolves to whether `request()` succeeded. A sent request cannot be recalled, so if the dialog is closed early,
 * the promise still waits for the reply. After an error, the dialog stays open.
 */
export function confirmDeletion({
  question,
  consequence,
  request,
  successMessage,
  extraContent,
  confirmLabel,
  busyLabel = "Deleting…",
}) {
  const dialog = h("dialog.stack", { "aria-label": question });
  const confirmButton = h("button.danger", { onclick: handleConfirm }, confirmLabel ?? "Delete");
  const runner = createRunner(dialog, (isBusy) => (confirmButton.ariaDisabled = isBusy));
  const close = () => dialog.close();
  let isDeleted = false; // a promise, once a request is sent

  function sendRequest() {
    const reply = request();
    isDeleted = reply.then(
      () => true,
      () => false,
    );
    return reply;
  }

  function handleConfirm() {
    const onFailure = (error) => error || close();
    runner.run({ label: busyLabel, isWrite: true, request: sendRequest, successMessage, onSuccess: close, onFailure });
  }

  const cancelButton = h("button.cancel", { autofocus: true, onclick: close }, "Cancel");
  const actions = h("div.actions", runner.statusElement, cancelButton, confirmButton);
  setChildren(dialog, h("h2", question), h("p.muted", consequence), extraContent, runner.errorElement, actions);
  document.body.appendChild(dialog).showModal();
  getViewSignal().addEventListener("abort", close);
  return new Promise((resolve) => {
    dialog.onclose = () => {
      runner.cancel();
      dialog.remove();
      resolve(isDeleted);
    };
  });
}
