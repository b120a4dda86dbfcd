// Labeled form controls. The `name` of a control is the API parameter that it sets.

import { get } from "../api.js";
import { setChildren, h } from "../dom.js";
import { ConsoleError } from "../problems.js";
import { hasScope } from "../session.js";

const NO_AUTOCORRECT_ATTRIBUTES = {
  autocomplete: "off",
  autocapitalize: "off",
  autocorrect: "off",
  spellcheck: "false",
};
const NAME_ATTRIBUTES = {
  pattern: String.raw`\s*(?!\.+\s*$)[A-Za-z0-9._+@:\-]{1,128}\s*`,
  "data-rule": "Use up to 128 letters, digits and . _ - + @ : with no spaces, and not dots alone.",
};
const MAX_SUGGESTIONS = 200;
const FALSE_ACCEPT_COSTS = [
  [9, "90% sure"],
  [99, "99% sure (the default)"],
  [999, "99.9% sure"],
];

let fieldCount = 0;

export function createField(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

export const createTextInput = (attributes) => h("input", { ...NO_AUTOCORRECT_ATTRIBUTES, ...attributes });
export const createNameInput = (attributes) => createTextInput({ ...NAME_ATTRIBUTES, ...attributes });
export const createNumberInput = (attributes) => h("input", { type: "number", step: "any", min: 0, ...attributes });

/** `choices` are pairs of a value and its label. */
export const createSelect = (choices, selectedValue, attributes = {}) =>
  h(
    "select",
    attributes,
    choices.map(([value, label]) => h("option", { value, selected: value === selectedValue }, label)),
  );

export const createConfidenceField = (label, hint) =>
  createField(label, createSelect(FALSE_ACCEPT_COSTS, 99, { name: "cost_false_accept" }), hint);

/** Returns a `datalist` for `input`, and fills it when `names` resolves. */
export function createSuggestions(input, names) {
  const options = h("datalist", { id: `${input.name}-suggestions` });
  input.setAttribute("list", options.id);
  names.then((values) =>
    setChildren(
      options,
      values?.map((value) => h("option", { value })),
    ),
  );
  return options;
}

/** Resolves to the `key` of the first entries of the list `listName`, or to null if that fails. */
export const fetchSuggestions = (listName, key) =>
  get(listName, { limit: MAX_SUGGESTIONS }).then(
    (page) => page[listName].map((entry) => entry[key]),
    () => null,
  );

/** A speaker id input with suggestions. `knownSpeakers` resolves to null if the key may not list speakers. */
export function createSpeakerField(value, hint) {
  const input = createNameInput({ name: "speaker_id", value, required: true, placeholder: "ann, or +15551234567" });
  const knownSpeakers = hasScope("admin") ? fetchSuggestions("speakers", "speaker_id") : Promise.resolve(null);
  const element = h("div", createField("Speaker id", input, hint), createSuggestions(input, knownSpeakers));
  return { element, input, knownSpeakers };
}

/** Returns the values of the named controls in `container`. Throws if any control violates its constraints. */
export function readFields(container) {
  const values = {};
  for (const control of container.querySelectorAll("input, select")) {
    const message = describeViolation(control);
    if (message) throw new ConsoleError(message, { field: control });
    if (control.name) values[control.name] = control.type === "checkbox" ? control.checked : control.value.trim();
  }
  return values;
}

function describeViolation({ validity, validationMessage, required, value, labels, dataset, tagName, min, max }) {
  if (validity.badInput) return "Enter a number.";
  if (required && !value.trim())
    return `${tagName === "SELECT" ? "Choose" : "Enter"} the ${labels[0].textContent.toLowerCase()}.`;
  if (validity.patternMismatch) return `“${value.trim()}” cannot be used. ${dataset.rule}`;
  if (validity.rangeUnderflow || validity.rangeOverflow)
    return max ? `Enter a number from ${min} to ${max}.` : `Enter ${min} or more.`;
  return validationMessage;
}
