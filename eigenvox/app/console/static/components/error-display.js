// Shows an error at the form control that caused it, or otherwise as a notice.

import { h, setChildren } from "../dom.js";
import { createActionRow, createNotice, renderInlineCode } from "./messages.js";

/** `container` holds the controls. The notice appears in `element`, which the caller adds to the page. */
export function createErrorDisplay(container) {
  const element = h("div.error-region");
  let clearFieldError = null;

  function clear() {
    setChildren(element);
    clearFieldError?.();
    clearFieldError = null;
  }

  function showAtControl(control, message, actions) {
    const text = h("p", renderInlineCode(message));
    const fieldError = h(
      "div.field-error",
      { id: `${control.id}-error`, role: "alert" },
      text,
      createActionRow(...actions),
    );
    control.after(fieldError);
    control.ariaInvalid = true;
    control.setAttribute("aria-errormessage", fieldError.id);
    control.addEventListener("input", clear);
    clearFieldError = () => {
      fieldError.remove();
      control.ariaInvalid = null;
      control.removeEventListener("input", clear);
    };
    control.focus({ preventScroll: true });
    control.parentElement.scrollIntoView({ block: "nearest" });
  }

  function show({ message, field, link }, ...actions) {
    clear();
    if (link) actions.unshift(h("a.button", { href: link[1] }, link[0]));
    const control = typeof field === "string" ? container.querySelector(`[name="${CSS.escape(field)}"]`) : field;
    if (control) showAtControl(control, message, actions);
    else setChildren(element, createNotice("bad", message, ...actions)).scrollIntoView({ block: "nearest" });
  }

  return { element, show, clear };
}
