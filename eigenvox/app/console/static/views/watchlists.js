// Lists watchlists. #watchlists?new and ?edit=NAME show the form, ?name=NAME the members, and ?enroll=NAME adds one.

import { get, path, put, remove } from "../api.js";
import { h } from "../dom.js";
import { formatCount, fromPercent, toPercent } from "../format.js";
import { buildHref, navigateTo } from "../navigation.js";
import { catchCode, ConsoleError } from "../problems.js";
import { hasScope } from "../session.js";
import { confirmDeletion } from "../components/confirm.js";
import { createField, createNameInput, createNumberInput } from "../components/fields.js";
import { createForm } from "../components/form.js";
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
import { createAsyncContainer } from "../components/runner.js";
import { createMemberEnrollment, createMemberList } from "./watchlist-members.js";

const PERCENT_LIMITS = { min: 0.0001, max: 20 };

export const watchlists = {
  name: "watchlists",
  title: "Watchlists",
  description: "The voices of known fraudsters. Verify can screen each caller against a list.",
  render(query) {
    if (query.has("new")) return requireScope("admin", () => createWatchlistForm(null));
    if (query.get("edit")) return requireScope("admin", () => createWatchlistEditor(query.get("edit")));
    if (query.get("name")) return requireScope("admin", () => createMemberList(query.get("name")));
    if (query.get("enroll"))
      return requireScope("enroll", () => createMemberEnrollment(query.get("enroll"), query.get("member")));
    const loadPage = async (_, signal) => ({
      rows: (await get("watchlists", {}, signal)).watchlists.map(createWatchlistRow),
    });
    const hint = "Create a list, then add a recording of each voice to watch for.";
    return h(
      "div.stack",
      hasScope("admin") && createToolbar(null, createAddLink("#watchlists?new", "New watchlist")),
      createPagedList({ loadPage, emptyState: createEmptyState("watchlists", "No watchlists yet", hint) }),
    );
  },
};

function createWatchlistRow({ name, member_count, false_alarm_rate }) {
  async function deleteWatchlist() {
    const isDeleted = await confirmDeletion({
      question: `Delete ${name}?`,
      consequence: "The voiceprints of all its members are erased for good. Requests and calls that name it will fail.",
      request: () => remove(path`watchlists/${name}`).catch(catchCode("watchlist_not_found")),
      successMessage: `Deleted ${name}.`,
    });
    if (isDeleted) removeRow(row);
  }
  const row = createRow({
    name,
    notes: [formatCount(member_count, "member"), `aims at ${toPercent(false_alarm_rate)}% false alarms`],
    actions: [
      hasScope("score") && createLinkButton(buildHref("verify", { watchlist: name }), "Try", `Try ${name}`),
      hasScope("admin")
        ? [
            createLinkButton(buildHref("watchlists", { name }), "Members", `Members of ${name}`),
            createLinkButton(buildHref("watchlists", { edit: name }), "Edit", `Edit ${name}`),
            createDeleteButton(name, deleteWatchlist),
          ]
        : hasScope("enroll") &&
          createLinkButton(buildHref("watchlists", { enroll: name }), "Add a voice", `Add a voice to ${name}`),
    ],
  });
  return row;
}

const createWatchlistEditor = (name) =>
  createAsyncContainer(async (signal) => createWatchlistForm(await get(path`watchlists/${name}`, {}, signal)));

/** `watchlist` is null for a new one. */
function createWatchlistForm(watchlist) {
  async function saveWatchlist({ name, false_alarm_rate: percent }, signal) {
    // PUT both creates and changes a list, so check that it will do the one that the form says.
    const stored = await get(path`watchlists/${name}`, {}, signal).catch(catchCode("watchlist_not_found", null));
    if (stored && !watchlist) throw new ConsoleError("A watchlist already has this name.", { field: "name" });
    if (!stored && watchlist) throw new ConsoleError(`${name} was deleted after you opened it, so nothing was saved.`);
    return put(path`watchlists/${name}`, { false_alarm_rate: fromPercent(percent) });
  }
  const nameInput = createNameInput({
    name: "name",
    value: watchlist?.name,
    readonly: Boolean(watchlist),
    required: true,
    placeholder: "fraud",
  });
  const percentInput = createNumberInput({
    ...PERCENT_LIMITS,
    name: "false_alarm_rate",
    value: watchlist ? toPercent(watchlist.false_alarm_rate) : 2,
    required: true,
  });
  const percentHint = "The share of other callers who get a hit. A lower rate also misses more members.";
  return createForm({
    title: watchlist ? `Edit ${watchlist.name}` : "New watchlist",
    fields: [createField("Name", nameInput), createField("False alarm rate, in %", percentInput, percentHint)],
    cancelHref: "#watchlists",
    request: saveWatchlist,
    successMessage: ({ name }) => `Saved ${name}.`,
    onSuccess: ({ name }) => navigateTo("watchlists", !watchlist && { name }),
  });
}
