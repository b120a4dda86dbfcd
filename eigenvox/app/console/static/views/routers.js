// Lists routers. #routers?new and #routers?edit=NAME show the form.

import { get, path, remove } from "../api.js";
import { createDescriptionList, h } from "../dom.js";
import { getLanguageName, toPercent } from "../format.js";
import { buildHref } from "../navigation.js";
import { catchCode } from "../problems.js";
import { hasScope } from "../session.js";
import { confirmDeletion } from "../components/confirm.js";
import { createPagedList, removeRow } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import {
  createAddLink,
  createDeleteButton,
  createLinkButton,
  createRow,
  createToolbar,
  requireScope,
} from "../components/page.js";
import { createRouterEditor, describeUnavailability } from "./router-form.js";

export const routers = {
  name: "routers",
  title: "Routers",
  description: "A router sends each call to a destination by its language, and to a fallback when it is unsure.",
  render(query) {
    if (query.has("new") || query.has("edit"))
      return requireScope("admin", () => createRouterEditor(query.get("edit")));
    const hint = "Naming only the languages that you serve also makes the answer surer and sooner.";
    return h(
      "div.stack",
      hasScope("admin") && createToolbar(null, createAddLink("#routers?new", "New router")),
      createPagedList({ loadPage, emptyState: createEmptyState("routers", "No routers yet", hint) }),
    );
  },
};

async function loadPage(_, signal) {
  const [{ routers }, { languages }] = await Promise.all([
    get("routers", {}, signal),
    get("languages", {}, signal).catch(catchCode("weights_unavailable", {})),
  ]);
  return { rows: routers.map((router) => createRouterRow(router, languages)) };
}

/** `languages` is undefined while they cannot be listed. */
function createRouterRow({ name, etag, routes, fallback, min_probability }, languages) {
  function createRoute([code, destination]) {
    const cause = languages && describeUnavailability(code, languages);
    const target = cause ? [h("s", destination), h("span.badge.bad", `Not used: ${cause}`)] : h("code", destination);
    return [getLanguageName(code), target];
  }
  async function deleteRouter() {
    const isDeleted = await confirmDeletion({
      question: `Delete ${name}?`,
      consequence: "Requests and calls that name it will be rejected.",
      request: () => remove(path`routers/${name}`, {}, { "If-Match": etag }),
      successMessage: `Deleted ${name}.`,
    });
    if (isDeleted) removeRow(row);
  }
  const row = createRow({
    name,
    content: createDescriptionList("routes", [
      ...Object.entries(routes).map(createRoute),
      [`Under ${toPercent(min_probability)}% sure`, fallback ? h("code", fallback) : "no route"],
    ]),
    actions: [
      hasScope("score") && createLinkButton(buildHref("language", { router: name }), "Try"),
      hasScope("admin") && [
        createLinkButton(buildHref("routers", { edit: name }), "Edit", `Edit ${name}`),
        createDeleteButton(name, deleteRouter),
      ],
    ],
  });
  return row;
}
