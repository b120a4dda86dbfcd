// Lists, enrolls and deletes the members of one watchlist.

import { get, path, postAudio, remove } from "../api.js";
import { h } from "../dom.js";
import { formatSeconds, formatTimestamp } from "../format.js";
import { buildHref } from "../navigation.js";
import { catchCode } from "../problems.js";
import { hasScope } from "../session.js";
import { createCapturePanel } from "../components/capture-panel.js";
import { createEnrolledRow, describeVoiceprintChange } from "../components/enrolled-row.js";
import {
  createEnrollmentJob,
  createForceAction,
  describeOutcome,
  NEW_VOICE_PROGRESS,
} from "../components/enrollment-job.js";
import { createField, createNameInput } from "../components/fields.js";
import { createPagedList } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import { createAddLink, createLinkButton, createToolbar } from "../components/page.js";
import { createHeadline } from "../components/result.js";

const createListToolbar = (title, action) =>
  createToolbar({ href: "#watchlists", label: "All watchlists", title }, action);

export function createMemberList(watchlist) {
  async function loadPage(after, signal) {
    const { members, next } = await get(path`watchlists/${watchlist}/members`, { after }, signal);
    return { rows: members.map((member) => createMemberRow(watchlist, member)), next };
  }
  const hint = "Add a recording of a known fraudster. Members are separate from speakers.";
  return h(
    "div.stack",
    createListToolbar(watchlist, createAddLink(buildHref("watchlists", { enroll: watchlist }), "Add a voice")),
    createPagedList({ loadPage, emptyState: createEmptyState("watchlists", "No members yet", hint) }),
  );
}

function createMemberRow(watchlist, { member_id: id, status, speech_seconds, created_at, enrollments }) {
  const memberPath = path`watchlists/${watchlist}/members/${id}`;
  const enrollHref = buildHref("watchlists", { enroll: watchlist, member: id });
  return createEnrolledRow({
    name: id,
    status,
    notes: [`${formatSeconds(speech_seconds)} of speech`, `added ${formatTimestamp(created_at)}`],
    actions: createLinkButton(enrollHref, "Add speech", `Add speech to ${id}`),
    enrollments,
    resourcePath: memberPath,
    enrollmentConsequence: describeVoiceprintChange(id, enrollments),
    getDeletionOptions: () => ({
      consequence: `Their voiceprints are erased for good, and ${watchlist} no longer flags them.`,
      request: () => remove(memberPath).catch(catchCode("member_not_found")),
    }),
    fetchRow: (signal) =>
      get(memberPath, {}, signal).then(
        (member) => createMemberRow(watchlist, member),
        catchCode("member_not_found", null),
      ),
  });
}

/** `memberId` may be null. */
export function createMemberEnrollment(watchlist, memberId) {
  async function createJob({ member_id: id }, show, signal) {
    const memberPath = path`watchlists/${watchlist}/members/${id}`;
    const [initialProgress] = await Promise.all([
      get(memberPath, {}, signal).catch(catchCode("member_not_found", NEW_VOICE_PROGRESS)),
      get(path`watchlists/${watchlist}`, {}, signal),
    ]);
    return createEnrollmentJob(show, {
      name: id,
      caption: `as ${id} on ${watchlist}`,
      initialProgress,
      enroll: (audio) => postAudio(`${memberPath}/enrollments`, audio),
      createResultHeadline: (enrollment) => createMemberHeadline(watchlist, enrollment),
      nextAction:
        hasScope("admin") && createLinkButton(buildHref("watchlists", { name: watchlist }), "Show the members"),
    });
  }
  const idInput = createNameInput({ name: "member_id", value: memberId, required: true, placeholder: "case-17" });
  const hint = "Use five seconds or more. If the call has several voices, you then choose one.";
  return h(
    "div.stack",
    createListToolbar(`Add a voice to ${watchlist}`),
    createCapturePanel({
      fields: createField("Member id", idInput, "A new id creates a member. A known one adds to them."),
      isWrite: true,
      demoClipType: "enrol",
      placeholderContent: createEmptyState("watchlists", "Choose a recording of the fraudster", hint),
      createJob,
      createRecoveryAction: createForceAction,
    }),
  );
}

function createMemberHeadline(watchlist, enrollment) {
  const { member_id: id, status } = enrollment;
  const outcome = describeOutcome(enrollment, "member");
  return status === "enrolled"
    ? createHeadline("good", `${id} is on ${watchlist}`, outcome)
    : createHeadline("unsure", `${id} needs more speech`, `${outcome} Callers are not screened against them yet.`);
}
