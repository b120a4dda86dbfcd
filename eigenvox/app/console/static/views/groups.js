// Lists groups. #groups?name=NAME lists one group's speakers, and #groups?add=NAME shows the form that adds one.

import { get, path, put, remove } from "../api.js";
import { h } from "../dom.js";
import { formatCount } from "../format.js";
import { buildHref, navigateTo } from "../navigation.js";
import { catchCode } from "../problems.js";
import { hasScope } from "../session.js";
import { confirmDeletion } from "../components/confirm.js";
import { createStatusBadge } from "../components/enrolled-row.js";
import {
  createField,
  createNameInput,
  createSpeakerField,
  createSuggestions,
  fetchSuggestions,
} from "../components/fields.js";
import { createForm } from "../components/form.js";
import { createPagedList, removeRow } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import { createAddLink, createLinkButton, createRow, createToolbar, requireScope } from "../components/page.js";

export const groups = {
  name: "groups",
  title: "Groups",
  description: "A group narrows a search, or names the voices to leave out of a call, such as your agents.",
  render(query) {
    if (query.has("add")) return requireScope("enroll", () => createMembershipForm(query.get("add")));
    if (query.get("name")) return requireScope("admin", () => createMemberList(query.get("name")));
    async function loadPage(after, signal) {
      const { groups, next } = await get("groups", { after }, signal);
      return { rows: groups.map(createGroupRow), next };
    }
    const emptyState = createEmptyState("groups", "No groups yet", "Adding the first speaker creates a group.");
    return h(
      "div.stack",
      hasScope("enroll") && createToolbar(null, createAddLink("#groups?add", "Add a speaker to a group")),
      createPagedList({ loadPage, emptyState }),
    );
  },
};

const createGroupRow = ({ name, speaker_count }) =>
  createRow({
    name,
    notes: [formatCount(speaker_count, "speaker")],
    actions: hasScope("admin") && createLinkButton(buildHref("groups", { name }), "Speakers", `Speakers in ${name}`),
  });

function createMemberList(group) {
  async function loadPage(after, signal) {
    const { speakers, next } = await get("speakers", { group, after }, signal);
    return { rows: speakers.map((speaker) => createMemberRow(group, speaker)), next };
  }
  const emptyState = createEmptyState("groups", `${group} has no speakers`, "A group exists only while it has some.");
  const addLink = createAddLink(buildHref("groups", { add: group }), "Add a speaker");
  return h(
    "div.stack",
    createToolbar({ href: "#groups", label: "All groups", title: group }, addLink),
    createPagedList({ loadPage, emptyState }),
  );
}

function createMemberRow(group, { speaker_id: id, status }) {
  async function removeMember() {
    const isRemoved = await confirmDeletion({
      question: `Remove ${id} from ${group}?`,
      consequence: "They stay enrolled. Removing the last speaker deletes the group, and requests that name it fail.",
      confirmLabel: "Remove",
      busyLabel: "Removing…",
      request: () => remove(path`speakers/${id}/groups/${group}`).catch(catchCode("speaker_not_found")),
      successMessage: `Removed ${id} from ${group}.`,
    });
    if (isRemoved) removeRow(row);
  }
  const removeButton = h("button", { onclick: removeMember, "aria-label": `Remove ${id}` }, "Remove");
  const row = createRow({ name: id, badge: createStatusBadge(status), actions: removeButton });
  return row;
}

/** `initialGroup` is empty if the user came from the list of groups. */
function createMembershipForm(initialGroup) {
  const groupInput = createNameInput({ name: "group", value: initialGroup, required: true, placeholder: "agents" });
  return createForm({
    title: "Add a speaker to a group",
    fields: [
      createSpeakerField(null, "Someone who is already enrolled.").element,
      createField("Group name", groupInput, "A new name creates a group."),
      createSuggestions(groupInput, fetchSuggestions("groups", "name")),
    ],
    submitLabel: "Add",
    busyLabel: "Adding…",
    cancelHref: buildHref("groups", initialGroup && { name: initialGroup }),
    request: ({ speaker_id: id, group }) => put(path`speakers/${id}/groups/${group}`).then(() => group),
    successMessage: ({ speaker_id: id, group }) => `${id} is in ${group}.`,
    onSuccess: (name) => navigateTo("groups", hasScope("admin") && { name }),
  });
}
