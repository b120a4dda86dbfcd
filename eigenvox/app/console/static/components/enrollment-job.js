// The capture panel's job for enrolling a speaker, a watchlist member or a language, with a progress bar.

import { h } from "../dom.js";
import { hasScope } from "../session.js";
import { createActionRow } from "./messages.js";
import { createDetailList, createHeadline, createQualityWarning, getQualityDetails } from "./result.js";
import { createSpeechProgress } from "./speech-progress.js";

export const NEW_VOICE_PROGRESS = { speech_seconds: 0, speech_seconds_needed: 5 };

/** `enroll(audio)` sends the request. `nextAction` is shown once there is enough speech. */
export function createEnrollmentJob(
  show,
  { name, caption, initialProgress, enroll, createResultHeadline, nextAction },
) {
  const progressBar = createSpeechProgress();
  return {
    task: {},
    caption,
    update(result) {
      const speechSeconds = result?.speech_seconds ?? 0;
      progressBar.show(
        initialProgress.speech_seconds + speechSeconds,
        Math.max(initialProgress.speech_seconds_needed - speechSeconds, 0),
      );
      if (!result)
        show(
          createHeadline("live", `Listening to ${name}`, "Pauses do not count. Press Stop once there is enough."),
          progressBar.element,
        );
    },
    async finish(audio) {
      const enrollment = await enroll(audio);
      progressBar.show(enrollment.speech_seconds, enrollment.speech_seconds_needed);
      show(
        createResultHeadline(enrollment),
        progressBar.element,
        createQualityWarning(enrollment.quality),
        createActionRow(enrollment.status === "enrolled" && nextAction),
        createDetailList(...getQualityDetails(enrollment.quality)),
      );
    },
  };
}

/** `noun` names what was enrolled, such as "speaker". */
export function describeOutcome({ created, duplicate }, noun) {
  if (duplicate) return "This audio was enrolled before, and counts once.";
  return created ? `A new ${noun} was created.` : `The recording was added to the existing ${noun}.`;
}

/** The capture panel's `createRecoveryAction` for a voice that differs from the enrolled one. */
export function createForceAction(error, resend) {
  if (error.code !== "voice_mismatch") return null;
  return hasScope("admin")
    ? h("button", { onclick: () => resend({ force: true }) }, "Add it anyway")
    : h("small", "Only a key with the scope admin can add it anyway.");
}
