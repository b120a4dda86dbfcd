// A form that validates its fields, and submits them through a runner.

import { h, setChildren } from "../dom.js";
import { readFields } from "./fields.js";
import { createRunner } from "./runner.js";

/** `request(values, signal)` and `successMessage(values)` get the result of `readFields`. See also `createRunner`. */
export function createForm({
  title,
  fields,
  submitLabel = "Save",
  busyLabel = "Saving…",
  cancelHref,
  isWrite = true,
  request,
  successMessage,
  onSuccess,
  createActions,
}) {
  const form = h("form.card.stack.narrow", { novalidate: true, onsubmit: handleSubmit });
  const submitButton = h("button.primary", submitLabel);
  // `disabled` would drop the keyboard's focus.
  const runner = createRunner(form, (isBusy) => (submitButton.ariaDisabled = isBusy));

  function handleSubmit(event) {
    event.preventDefault();
    let values;
    try {
      values = readFields(form);
    } catch (error) {
      return runner.showError(error);
    }
    runner.run({
      label: busyLabel,
      isWrite,
      request: (signal) => request(values, signal),
      successMessage: successMessage?.(values),
      onSuccess,
      createActions,
    });
  }

  const cancelLink = cancelHref && h("a.button.cancel", { href: cancelHref }, "Cancel");
  const actions = h("div.actions", submitButton, cancelLink, runner.statusElement);
  return setChildren(form, title && h("h2", title), fields, runner.errorElement, actions);
}
