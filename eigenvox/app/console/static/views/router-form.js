// Creates or changes one router. The form shows probabilities as percentages.

import { get, path, put } from "../api.js";
import { h } from "../dom.js";
import { fromPercent, getLanguageName, toPercent } from "../format.js";
import { createIcon } from "../icons.js";
import { navigateTo, reloadView } from "../navigation.js";
import { ConsoleError } from "../problems.js";
import {
  createField,
  createNameInput,
  createNumberInput,
  createSelect,
  createTextInput,
} from "../components/fields.js";
import { createForm } from "../components/form.js";
import { removeRow } from "../components/list.js";
import { createAsyncContainer } from "../components/runner.js";

const MAX_DESTINATION_LENGTH = 512;
const TOTAL_TOLERANCE = 0.002; // accepts three priors of 33.3%

/** Returns why a route for the language `code` is never taken, or null if it can be. */
export function describeUnavailability(code, languages) {
  const status = languages.find(({ language }) => language === code)?.status;
  if (!status) return "language deleted";
  return status === "needs_reenrolling" ? "language needs re-enrolling" : null;
}

/** `name` is null for a new router. */
export function createRouterEditor(name) {
  return createAsyncContainer(async (signal) => {
    const [router, { languages }] = await Promise.all([
      name && get(path`routers/${name}`, {}, signal),
      get("languages", {}, signal),
    ]);
    return createRouterForm(router, languages);
  });
}

/** `getFraction` returns undefined for a blank input, and exactly `fraction` for an unchanged one. */
function createPercentInput(fraction, attributes) {
  const value = fraction === undefined ? null : toPercent(fraction);
  const input = createNumberInput({ value, max: 100, ...attributes });
  function getFraction() {
    if (input.value === input.defaultValue) return fraction;
    return input.value === "" ? undefined : fromPercent(input.valueAsNumber);
  }
  return { input, getFraction };
}

/** The API accepts any units if every route has a prior. Returns them as fractions. */
function normalizePriors({ routes, priors }) {
  const entries = Object.entries(priors);
  const isComplete = entries.length === Object.keys(routes).length;
  const total = isComplete ? entries.reduce((sum, [, prior]) => sum + prior, 0) : 1;
  const divisor = Math.abs(total - 1) > TOTAL_TOLERANCE ? total : 1;
  return new Map(entries.map(([code, prior]) => [code, prior / divisor]));
}

function createRouterForm(router, languages) {
  const priors = router ? normalizePriors(router) : new Map();
  const name = createNameInput({
    name: "name",
    value: router?.name,
    readonly: Boolean(router),
    required: true,
    placeholder: "support",
  });
  const fallback = createDestinationInput({ name: "fallback", value: router?.fallback, placeholder: "queue-menu" });
  const minProbability = createPercentInput(router?.min_probability, { name: "min_probability", placeholder: "80" });
  const otherPrior = createPercentInput(router?.other_prior, { name: "other_prior", max: 99.9, placeholder: "30" });
  const rowList = h("div.route-rows");
  const routes = new Set();
  const addButton = h(
    "button",
    { type: "button", onclick: () => addRoute().language.focus() },
    createIcon("add"),
    "Add a language",
  );

  function addRoute(code, destination) {
    const route = {
      language: createSelect(getLanguageChoices(languages, code), code, { required: true }),
      destination: createDestinationInput({ value: destination, required: true, placeholder: "queue-name" }),
      prior: createPercentInput(priors.get(code), { placeholder: "Auto" }),
    };
    function removeRoute() {
      routes.delete(route);
      removeRow(row);
    }
    const row = h(
      "div.route-row",
      createField("Language", route.language),
      createField("Destination", route.destination),
      createField("Prior, %", route.prior.input),
      h("button.quiet", { type: "button", "aria-label": "Remove this route", onclick: removeRoute }, createIcon("bad")),
    );
    rowList.append(row);
    routes.add(route);
    return route;
  }

  async function saveRouter(values) {
    validateRoutes([...routes], languages);
    const mapRoutes = (getValue) =>
      Object.fromEntries([...routes].map((route) => [route.language.value, getValue(route)]));
    const body = {
      ...router, // keeps the settings that the form does not show
      routes: mapRoutes(({ destination }) => destination.value.trim()),
      priors: mapRoutes(({ prior }) => prior.getFraction()),
      fallback: values.fallback || null,
      min_probability: minProbability.getFraction(),
      other_prior: otherPrior.getFraction(),
    };
    try {
      await put(path`routers/${values.name}`, body, router ? { "If-Match": router.etag } : { "If-None-Match": "*" });
    } catch (error) {
      if (router || error.code !== "precondition_failed") throw error;
      throw new ConsoleError(`There is already a router named ${values.name}. Choose another name.`, { field: name });
    }
  }

  for (const route of router ? Object.entries(router.routes) : [[], []]) addRoute(...route);
  return createForm({
    title: router ? `Edit ${router.name}` : "New router",
    fields: [
      createField("Name", name),
      rowList,
      h(
        "div.actions",
        addButton,
        h("small", "A prior is a language's share of these calls. Blank ones share the rest."),
      ),
      h(
        "div.columns",
        createField("Fallback", fallback, "Where a call goes when no destination is sure."),
        createField("Least probability, %", minProbability.input, "For a destination's languages together."),
        createField("Other languages, %", otherPrior.input, "Callers who speak none of these."),
      ),
    ],
    cancelHref: "#routers",
    request: saveRouter,
    successMessage: (values) => `Saved ${values.name}.`,
    onSuccess: () => navigateTo("routers"),
    createActions: ({ code }) =>
      code === "precondition_failed" &&
      h("button", { type: "button", onclick: reloadView }, "Load the current version"),
  });
}

const createDestinationInput = (attributes) => createTextInput({ maxlength: MAX_DESTINATION_LENGTH, ...attributes });

function validateRoutes(routes, languages) {
  if (!routes.length) throw new ConsoleError("A router needs at least one language.");
  const seenCodes = new Set();
  for (const { language: field, prior } of routes) {
    const name = getLanguageName(field.value);
    if (seenCodes.has(field.value)) throw new ConsoleError(`${name} has two routes. Remove one.`, { field });
    if (!languages.some(({ language }) => language === field.value))
      throw new ConsoleError(`${name} was deleted. Choose another language, or remove this route.`, { field });
    if (prior.getFraction() === 0) throw new ConsoleError("Enter more than 0.", { field: prior.input });
    seenCodes.add(field.value);
  }
  const givenPriors = routes.map(({ prior }) => prior).filter((prior) => prior.getFraction() !== undefined);
  const total = givenPriors.reduce((sum, prior) => sum + prior.getFraction(), 0);
  const isComplete = givenPriors.length === routes.length;
  if (isComplete ? Math.abs(total - 1) <= TOTAL_TOLERANCE : total < 1 - Number.EPSILON) return;
  const advice = isComplete ? "Make that 100%, or leave one blank." : "That leaves nothing for the blank ones.";
  throw new ConsoleError(`The priors add up to ${toPercent(total)}%. ${advice}`, {
    field: givenPriors.at(-1).input,
  });
}

/** Includes `selectedCode`, even if that language was deleted. */
function getLanguageChoices(languages, selectedCode) {
  function getLabel(code) {
    const cause = describeUnavailability(code, languages);
    const name = getLanguageName(code) === code ? code : `${getLanguageName(code)} (${code})`;
    return cause ? `${name}: ${cause}` : name;
  }
  const codes = new Set([...languages.map(({ language }) => language), selectedCode].filter(Boolean));
  const choices = [...codes].map((code) => [code, getLabel(code)]);
  return [["", "Choose…"], ...choices.sort(([, a], [, b]) => a.localeCompare(b))];
}
