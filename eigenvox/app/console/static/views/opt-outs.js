// Lists and removes opt-outs. #opt-outs?new shows the form that records one.

import { get, path, remove } from "../api.js";
import { h } from "../dom.js";
import { formatCount, formatTimestamp } from "../format.js";
import { getViewSignal, navigateTo } from "../navigation.js";
import { catchCode } from "../problems.js";
import { confirmDeletion } from "../components/confirm.js";
import { createSpeakerField } from "../components/fields.js";
import { createForm } from "../components/form.js";
import { createPagedList, removeRow } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import { createAddLink, createRow, createToolbar } from "../components/page.js";

const ERASED_ID_PATTERN = /^erased:([0-9a-f]{64})$/;

export const optOuts = {
  name: "opt-outs",
  title: "Opt-outs",
  description: "People who have refused a voiceprint. Their ids cannot be enrolled.",
  scope: "admin",
  render(query) {
    if (query.has("new")) return createOptOutForm();
    async function loadPage(after, signal) {
      const { opt_outs, next } = await get("opt-outs", { after }, signal);
      return { rows: opt_outs.map(createOptOutRow), next };
    }
    const emptyState = createEmptyState("opt-outs", "Nobody has opted out", "Any id can be enrolled.");
    return h(
      "div.stack",
      createToolbar(null, createAddLink("#opt-outs?new", "Record an opt-out")),
      createPagedList({ loadPage, emptyState }),
    );
  },
};

function createOptOutRow({ speaker_id: id, created_at }) {
  const digest = id.match(ERASED_ID_PATTERN)?.[1];
  const name = digest ? `erased id ${digest.slice(0, 8)}` : id;
  async function removeOptOut() {
    const isRemoved = await confirmDeletion({
      question: `Remove the opt-out of ${name}?`,
      consequence: "The id can then be enrolled again. Do this only with the person's consent.",
      confirmLabel: "Remove",
      busyLabel: "Removing…",
      request: () => remove(path`opt-outs/${id}`).catch(catchCode("opt_out_not_found")),
      successMessage: `Removed the opt-out of ${name}.`,
    });
    if (isRemoved) removeRow(row);
  }
  const row = createRow({
    name,
    notes: [`Opted out ${formatTimestamp(created_at)}`, digest && `SHA-256 ${digest}`],
    actions: h("button", { onclick: removeOptOut, "aria-label": `Remove the opt-out of ${name}` }, "Remove"),
  });
  return row;
}

const createOptOutForm = () =>
  createForm({
    title: "Record an opt-out",
    fields: [
      createSpeakerField(null, "It need not be enrolled. If it is, its voiceprints are erased.").element,
      h(
        "label.check",
        h("input", { type: "checkbox", name: "erase_id" }),
        "Also erase the id from the audit trail, and keep only its hash",
      ),
    ],
    submitLabel: "Continue",
    busyLabel: "Looking up the id…",
    cancelHref: "#opt-outs",
    isWrite: false,
    request: async (values, signal) => [
      values,
      await get(path`speakers/${values.speaker_id}`, {}, signal).catch(catchCode("speaker_not_found", null)),
    ],
    onSuccess: ([values, speaker]) => confirmOptOut(values, speaker),
  });

/** `speaker` is null if the id is not enrolled. */
async function confirmOptOut({ speaker_id: id, erase_id }, speaker) {
  const viewSignal = getViewSignal();
  const erasure = speaker
    ? `${id} is enrolled, with ${formatCount(speaker.enrollments.length, "recording")}. Their voiceprints are erased for good.`
    : `Nobody is enrolled as ${id}. Ids are case-sensitive.`;
  const isRecorded = await confirmDeletion({
    question: `Block ${id} from being enrolled?`,
    consequence: erase_id ? `${erasure} The id is erased from the audit trail for good.` : erasure,
    confirmLabel: speaker || erase_id ? "Erase and block" : "Block",
    busyLabel: "Blocking…",
    request: () => remove(path`speakers/${id}`, { opt_out: true, erase_id }),
    successMessage: `${id} has opted out.`,
  });
  if (isRecorded && !viewSignal.aborted) navigateTo("opt-outs");
}
