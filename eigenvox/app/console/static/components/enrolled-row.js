// The list row of a speaker, a watchlist member or an enrolled language, with its recordings.

import { path, remove } from "../api.js";
import { h, moveFocus } from "../dom.js";
import { formatCount, formatSeconds, formatTimestamp } from "../format.js";
import { catchCode } from "../problems.js";
import { hasScope } from "../session.js";
import { confirmDeletion } from "./confirm.js";
import { removeRow } from "./list.js";
import { createDeleteButton, createRow } from "./page.js";
import { loadInto } from "./runner.js";

const STATUSES = {
  enrolled: ["good", "Enrolled"],
  enrolling: ["unsure", "Needs more speech"],
  needs_reenrolling: ["bad", "Needs re-enrolling"],
};

export const createStatusBadge = (status) => h(`span.badge.${STATUSES[status][0]}`, STATUSES[status][1]);

/** Returns the `enrollmentConsequence` of a speaker or a watchlist member. */
export const describeVoiceprintChange = (id, enrollments) =>
  enrollments.length === 1
    ? `This is the only recording, so ${id} will have no voiceprint, and must enroll again to be recognized.`
    : `The voiceprint is rebuilt from the other recordings. If they are too short, ${id} will need more speech.`;

/**
 *   resourcePath            the API path under which `enrollments` are
 *   enrollmentConsequence   what deleting one of them does
 *   getDeletionOptions()    returns `confirmDeletion`'s options for deleting the whole row
 *   fetchRow(signal)        resolves to the updated row, or to null if it no longer exists
 */
export function createEnrolledRow({
  name,
  status,
  notes,
  actions,
  enrollments,
  resourcePath,
  enrollmentConsequence,
  getDeletionOptions,
  fetchRow,
}) {
  async function deleteRow() {
    const options = { question: `Delete ${name}?`, successMessage: `Deleted ${name}.`, ...getDeletionOptions() };
    if (await confirmDeletion(options)) removeRow(row);
  }

  /** Reloads only this row, so that the list keeps its pages and its scroll position. */
  async function reloadRow() {
    const slot = h("div.row-slot", { "--height": `${row.offsetHeight}px` });
    row.replaceWith(slot);
    moveFocus(slot);
    await loadInto(slot, fetchRow);
    if (!slot.hasChildNodes()) return removeRow(slot);
    const newRow = slot.querySelector("article");
    if (!newRow) return; // the slot shows the error
    newRow.querySelector("details").open = true;
    const hasFocus = slot.contains(document.activeElement);
    slot.replaceWith(newRow);
    if (hasFocus) moveFocus(newRow.querySelector("summary"));
  }

  function createEnrollmentItem({ enrollment_id, created_at, speech_seconds, consent_reference }) {
    const description = `${name}'s recording of ${formatTimestamp(created_at)}`;
    async function deleteEnrollment() {
      const isDeleted = await confirmDeletion({
        question: `Delete ${description}?`,
        consequence: enrollmentConsequence,
        request: () =>
          remove(resourcePath + path`/enrollments/${enrollment_id}`)
            .catch(catchCode("enrollment_not_found"))
            .catch(catchCode("unknown_enrollment")),
        successMessage: `Deleted ${description}.`,
      });
      if (isDeleted) reloadRow();
    }
    const details = [
      formatTimestamp(created_at),
      speech_seconds === null ? "enrolled with another bundle" : formatSeconds(speech_seconds),
      consent_reference && `consent ${consent_reference}`,
    ];
    const deleteButton = h(
      "button.link",
      { onclick: deleteEnrollment, "aria-label": `Delete ${description}` },
      "Delete",
    );
    return h("li", `${details.filter(Boolean).join(" · ")} `, hasScope("admin") && deleteButton);
  }

  const row = createRow({
    name,
    badge: createStatusBadge(status),
    notes,
    content: h(
      "details",
      h("summary", formatCount(enrollments.length, "recording")),
      h("ul", enrollments.map(createEnrollmentItem)),
    ),
    actions: [actions, hasScope("admin") && createDeleteButton(name, deleteRow)],
  });
  return row;
}
