// Verifies a speaker, with the LLR drawn against its threshold and described in words.

import { get, path, postAudio } from "../api.js";
import { setChildren, h } from "../dom.js";
import { formatPercent, formatSigned } from "../format.js";
import { buildHref } from "../navigation.js";
import { ConsoleError } from "../problems.js";
import { createCapturePanel } from "../components/capture-panel.js";
import { createConfidenceField, createSpeakerField } from "../components/fields.js";
import { createGauge } from "../components/gauge.js";
import { createEmptyState } from "../components/messages.js";
import {
  createDetailList,
  createHeadline,
  createQualityWarning,
  describeMissingSpeech,
  getQualityDetails,
  formatSpeechProgress,
} from "../components/result.js";
import { createScreeningNotice, createWatchlistField } from "../components/screening.js";

const PROMPT_TEXT =
  "Hello, I am calling about a parcel that should have come on Thursday. Could you check where it is, " +
  "and whether I can collect it?";

export const verify = {
  name: "verify",
  title: "Verify",
  description: "Is the caller who they say they are?",
  scope: "score",
  render(query) {
    const speaker = createSpeakerField(query.get("speaker"));
    const confidence = createConfidenceField("Accept when", "Counting from even odds before the call.");
    const placeholderContent = h(
      "div.center",
      createEmptyState("verify", "No result yet", "Name a speaker and speak. Then let someone else try."),
    );
    const emptyGalleryState = createEmptyState(
      "enrol",
      "Nobody is enrolled yet",
      "Verifying compares a voice with a voiceprint.",
      h("a.button", { href: "#enrol" }, "Enroll someone"),
    );
    speaker.knownSpeakers.then(
      (knownSpeakers) => knownSpeakers?.length === 0 && setChildren(placeholderContent, emptyGalleryState),
    );
    return createCapturePanel({
      fields: [speaker.element, confidence, createWatchlistField(query.get("watchlist"))],
      promptText: PROMPT_TEXT,
      placeholderContent,
      createJob: createVerificationJob,
    });
  },
};

async function createVerificationJob({ speaker_id: id, cost_false_accept, watchlist }, show, signal) {
  const { status } = await get(path`speakers/${id}`, {}, signal);
  if (status !== "enrolled") throw createNotEnrolledError(id, status);
  if (watchlist) await get(path`watchlists/${watchlist}`, {}, signal); // a deleted list fails before recording starts
  const query = { cost_false_accept: Number(cost_false_accept), ...(watchlist && { watchlist }) };
  const llrGauge = createGauge();
  const liveHeadline = h("div");
  const liveHit = h("div");
  return {
    task: { speaker_id: id, ...query },
    caption: `against ${id}`,
    update(result) {
      const verification = result?.speaker;
      setChildren(
        liveHeadline,
        createHeadline("live", `Is this ${id}?`, formatSpeechProgress(verification?.speech_seconds)),
      );
      // An interim result's own `threshold` may be raised for early stopping, so draw the final one.
      llrGauge.show(verification?.llr ?? 0, Math.log(query.cost_false_accept) + (verification?.margin ?? 0));
      if (result?.watchlist?.risk === "high" && !liveHit.hasChildNodes())
        setChildren(liveHit, createScreeningNotice(result.watchlist));
      if (!result) show(liveHit, liveHeadline, llrGauge.element);
    },
    async finish(audio, final) {
      const streamed = await final;
      const verification = streamed?.speaker ?? (await postAudio(path`speakers/${id}/verify`, audio, query));
      if (verification.reason === "not_enough_speech")
        return show(createHeadline("unsure", ...describeMissingSpeech(verification)));
      if (verification.llr === null) throw createNotEnrolledError(id, verification.reason);
      const isReplay = verification.reason === "replay_detected";
      llrGauge.show(verification.llr, verification.threshold);
      show(
        createScreeningNotice(verification.watchlist ?? streamed?.watchlist),
        createDecisionHeadline(id, verification),
        !isReplay && llrGauge.element,
        h(
          "p.explanation",
          isReplay
            ? "A replay is rejected whatever its score, because anyone can play a recording."
            : describeLikelihoodRatio(id, verification.llr - verification.margin),
        ),
        createQualityWarning(verification.quality),
        createDetailList(
          isReplay ? ["LLR", formatSigned(verification.llr)] : ["Probability", formatPercent(verification.probability)],
          verification.margin > 0 && ["Margin", verification.margin.toFixed(1)],
          ...getQualityDetails(verification.quality),
        ),
      );
    },
  };
}

function createDecisionHeadline(id, { decision, reason }) {
  if (reason === "replay_detected") {
    return createHeadline("bad", "Replay detected", `This is a copy of a recording that ${id} enrolled with.`);
  }
  if (decision === "accept") return createHeadline("good", "Accepted", `This sounds like ${id}.`);
  if (decision === "reject") return createHeadline("bad", "Rejected", `This sounds like someone other than ${id}.`);
  return createHeadline(
    "unsure",
    "Inconclusive",
    `It could be ${id}, but that is not sure enough. More speech would help.`,
  );
}

function createNotEnrolledError(id, status) {
  const cause = status === "needs_reenrolling" ? "was enrolled with another bundle" : "has not enrolled enough speech";
  return new ConsoleError(`${id} ${cause}, and cannot be verified yet.`, {
    field: "speaker_id",
    link: ["Enroll more speech", buildHref("enrol", { speaker: id })],
  });
}

/** `llr` has the margin subtracted, so that the sentence agrees with `probability`. */
function describeLikelihoodRatio(id, llr) {
  const ratio = Math.exp(Math.abs(llr));
  if (ratio < 1.5) return `This speech is about as likely from ${id} as from someone else.`;
  const ratioText =
    ratio > 1e6 ? "over a million" : `about ${ratio.toLocaleString("en", { maximumSignificantDigits: 2 })}`;
  const [likelier, other] = llr > 0 ? [id, "someone else"] : ["someone else", id];
  return ["This speech is ", h("b", `${ratioText} times`), ` as likely from ${likelier} as from ${other}.`];
}
