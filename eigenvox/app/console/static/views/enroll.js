// Enrolls a speaker, with a progress bar of the speech still needed.

import { get, path, postAudio } from "../api.js";
import { h } from "../dom.js";
import { buildHref } from "../navigation.js";
import { catchCode } from "../problems.js";
import { getSession, hasScope } from "../session.js";
import { createCapturePanel } from "../components/capture-panel.js";
import {
  createEnrollmentJob,
  createForceAction,
  describeOutcome,
  NEW_VOICE_PROGRESS,
} from "../components/enrollment-job.js";
import { createField, createSpeakerField, createTextInput } from "../components/fields.js";
import { createEmptyState } from "../components/messages.js";
import { createHeadline } from "../components/result.js";

const MAX_CONSENT_REFERENCE_LENGTH = 256;
const PROMPT_TEXT =
  "On clear mornings I walk down to the harbour, buy a coffee, and watch the fishing boats unload. " +
  "By nine the market is busy, and the gulls have usually stolen somebody's breakfast.";

export const enroll = {
  name: "enrol",
  title: "Enroll",
  description: "Make a voiceprint from a few sentences. The audio itself is never kept.",
  scope: "enroll",
  render(query) {
    const speaker = createSpeakerField(query.get("speaker"), "A new id creates a speaker. A known one adds to them.");
    const isRequired = getSession().requires_consent;
    const consent = createTextInput({
      name: "consent_reference",
      required: isRequired,
      maxlength: MAX_CONSENT_REFERENCE_LENGTH,
      placeholder: isRequired ? "Required" : "Optional",
    });
    let storedReference = null;
    // A reference that was stored for one speaker must not carry over to the next.
    speaker.input.oninput = () => consent.value.trim() === storedReference && (consent.value = "");
    const onEnrolled = (reference) => {
      storedReference = reference;
    };
    return createCapturePanel({
      fields: [speaker.element, createField("Consent reference", consent, "Your own record of their consent.")],
      isWrite: true,
      promptText: PROMPT_TEXT,
      demoClipType: "enrol",
      placeholderContent: createEmptyState(
        "enrol",
        "Start with your own voice",
        "Type an id, press Record and speak for ten seconds or more.",
      ),
      createJob: (inputs, show, signal) => createSpeakerJob(inputs, show, signal, onEnrolled),
      createRecoveryAction: createForceAction,
    });
  },
};

async function createSpeakerJob({ speaker_id: id, ...query }, show, signal, onEnrolled) {
  const [initialProgress] = await Promise.all([
    get(path`speakers/${id}`, {}, signal).catch(catchCode("speaker_not_found", NEW_VOICE_PROGRESS)),
    get(path`console/enrollable/${id}`, {}, signal),
  ]);
  return createEnrollmentJob(show, {
    name: id,
    caption: `as ${id}`,
    initialProgress,
    async enroll(audio) {
      const enrollment = await postAudio(path`speakers/${id}/enrollments`, audio, query);
      onEnrolled(query.consent_reference);
      return enrollment;
    },
    createResultHeadline,
    nextAction:
      hasScope("score") && h("a.button", { href: buildHref("verify", { speaker: id }) }, "Now verify this voice"),
  });
}

function createResultHeadline(enrollment) {
  const { speaker_id: id, status } = enrollment;
  const outcome = describeOutcome(enrollment, "speaker");
  return status === "enrolled"
    ? createHeadline("good", `${id} is enrolled`, `${outcome} Recordings from other days and phones make it surer.`)
    : createHeadline("unsure", `${id} needs more speech`, `${outcome} Record again to add to it.`);
}
