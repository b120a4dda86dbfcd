// Lists, finds and deletes speakers and their recordings. #speakers?id=ID and #speakers?group=NAME filter the list.

import { get, path, remove } from "../api.js";
import { h } from "../dom.js";
import { formatTimestamp, formatSeconds } from "../format.js";
import { buildHref } from "../navigation.js";
import { catchCode } from "../problems.js";
import { createEnrolledRow, describeVoiceprintChange } from "../components/enrolled-row.js";
import { createTextInput } from "../components/fields.js";
import { createPagedList } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import { createAddLink, createLinkButton } from "../components/page.js";

const PAGE_SIZE = 50;

export const speakers = {
  name: "speakers",
  title: "Speakers",
  description: "Everyone who has a voiceprint here. Deleting one erases it for good.",
  scope: "admin",
  render(query) {
    const [id, group] = [query.get("id"), query.get("group")];
    const search = createTextInput({
      type: "search",
      value: id,
      "aria-label": "Find a speaker by id",
      placeholder: "Find by exact id",
    });
    function handleSubmit(event) {
      event.preventDefault();
      location.hash = buildHref("speakers", search.value.trim() && { id: search.value.trim() });
    }
    const enrollLink = createAddLink("#enrol", "Enroll");
    return h(
      "div.stack",
      h("form.toolbar", { role: "search", onsubmit: handleSubmit }, search, h("button", "Find"), enrollLink),
      (id || group) &&
        h(
          "p.muted",
          id ? `Showing ${id}. ` : `Showing the group ${group}. `,
          h("a", { href: "#speakers" }, "Show all"),
        ),
      id ? createSearchResult(id) : createSpeakerList(group),
    );
  },
};

/** Resolves to the speaker's row, or to null if there is no such speaker. */
const fetchSpeakerRow = (id, signal) =>
  get(path`speakers/${id}`, {}, signal).then(createSpeakerRow, catchCode("speaker_not_found", null));

const createSearchResult = (id) =>
  createPagedList({
    loadPage: async (_, signal) => ({ rows: [await fetchSpeakerRow(id, signal)].filter(Boolean) }),
    emptyState: createEmptyState("identify", "No such speaker", `Nobody is enrolled as ${id}. Ids are case-sensitive.`),
  });

function createSpeakerList(group) {
  async function loadPage(after, signal) {
    const { speakers, next } = await get("speakers", { limit: PAGE_SIZE, after, group }, signal);
    return { rows: speakers.map(createSpeakerRow), next };
  }
  const enrollLink = h("a.button", { href: "#enrol" }, "Enroll the first");
  const emptyState = group
    ? createEmptyState("speakers", "No such group", "A group exists while it has members. Names are case-sensitive.")
    : createEmptyState("speakers", "No speakers yet", "A few seconds of speech make a voiceprint.", enrollLink);
  return createPagedList({ loadPage, emptyState });
}

function createSpeakerRow({ speaker_id: id, status, speech_seconds, enrollments, groups, last_used_at }) {
  const [view, action] = status === "enrolled" ? ["verify", "Verify"] : ["enrol", "Add speech"];
  function getDeletionOptions() {
    const optOut = h("input", { type: "checkbox" });
    return {
      consequence: "Their voiceprints are erased. No audio is kept, so this cannot be undone.",
      extraContent: h("label.check", optOut, "They have opted out: block this id from being enrolled again"),
      request: () => remove(path`speakers/${id}`, { opt_out: optOut.checked }).catch(catchCode("speaker_not_found")),
    };
  }
  return createEnrolledRow({
    name: id,
    status,
    notes: [
      `${formatSeconds(speech_seconds)} of speech`,
      `last used ${formatTimestamp(last_used_at)}`,
      groups.length && `in ${groups.join(", ")}`,
    ],
    actions: [
      createLinkButton(buildHref(view, { speaker: id }), action),
      createLinkButton(buildHref("audit", { speaker: id }), "Audit", `Audit trail and export of ${id}`),
    ],
    enrollments,
    resourcePath: path`speakers/${id}`,
    enrollmentConsequence: describeVoiceprintChange(id, enrollments),
    getDeletionOptions,
    fetchRow: (signal) => fetchSpeakerRow(id, signal),
  });
}
