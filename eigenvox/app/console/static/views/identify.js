// Identifies a speaker in the gallery.

import { get, getAll, postAudio } from "../api.js";
import { h } from "../dom.js";
import { formatSigned } from "../format.js";
import { ConsoleError, createProblemError } from "../problems.js";
import { createProbabilityBars } from "../components/probability-bars.js";
import { createCapturePanel } from "../components/capture-panel.js";
import {
  createConfidenceField,
  createField,
  createNameInput,
  createSuggestions,
  fetchSuggestions,
} from "../components/fields.js";
import { createActionRow, createEmptyState } from "../components/messages.js";
import {
  createDetailList,
  createHeadline,
  createQualityWarning,
  describeMissingSpeech,
  getQualityDetails,
  formatSpeechProgress,
} from "../components/result.js";

const PROMPT_TEXT =
  "Good afternoon. I spoke to one of your colleagues last week, and she asked me to ring back today " +
  "about changing the date of my booking.";
const CONFIDENCE_LABEL = "Name someone when";
const REASONS = {
  empty_gallery: ["Nobody to search", "No speaker here is fully enrolled yet."],
  needs_reenrolling: ["Nobody to search", "These speakers were enrolled with another bundle, and must enroll again."],
  no_match: ["No match", "An unknown speaker is likelier than anyone who is enrolled."],
  unsure: [
    "Not sure",
    `This is probably someone enrolled. Try more speech, a smaller group, or a lower “${CONFIDENCE_LABEL}”.`,
  ],
  replay_detected: ["Replay detected", "This is a copy of a recording that the first candidate enrolled with."],
  ambiguous: ["Too close to call", "The voice is enrolled, but fits several ids. One person may hold them all."],
};

export const identify = {
  name: "identify",
  title: "Identify",
  description: "Which of the enrolled speakers is this, if any?",
  scope: "score",
  render(query) {
    const group = createNameInput({ name: "group", value: query.get("group"), placeholder: "Everyone" });
    return createCapturePanel({
      fields: [
        createField("Group to search", group),
        createSuggestions(group, fetchSuggestions("groups", "name")),
        createConfidenceField(CONFIDENCE_LABEL, "Counting from even odds that the caller is enrolled."),
      ],
      promptText: PROMPT_TEXT,
      placeholderContent: createEmptyState(
        "identify",
        "No result yet",
        "Speak without giving a name. The likeliest speakers appear here.",
      ),
      createJob: createIdentificationJob,
    });
  },
};

async function requireGallery(group, signal) {
  if (group) {
    const groups = await getAll("groups", "groups", {}, signal);
    if (!groups.some(({ name }) => name === group)) throw createProblemError({ code: "group_not_found" });
  } else if (!(await get("models", {}, signal)).speakers) {
    throw new ConsoleError("Nobody is enrolled yet.", { link: ["Enroll someone", "#enrol"] });
  }
}

async function createIdentificationJob(query, show, signal) {
  await requireGallery(query.group, signal);
  return {
    task: {},
    caption: query.group ? `among the group ${query.group}` : "among everyone",
    update: (result) => show(createHeadline("live", "Listening…", formatSpeechProgress(result?.speech_seconds))),
    async finish(audio) {
      const result = await postAudio("identify", audio, query);
      show(
        createResultHeadline(result),
        createRanking(result.candidates),
        createActionRow(result.reason === "empty_gallery" && h("a.button", { href: "#enrol" }, "Enroll someone")),
        createQualityWarning(result.quality),
        createDetailList(
          result.candidates.length && ["Speakers searched", result.gallery_size.toLocaleString("en")],
          ...getQualityDetails(result.quality),
        ),
      );
    },
  };
}

function createResultHeadline({ speaker_id, reason, quality }) {
  if (!reason) return createHeadline("good", speaker_id, "Far likelier than any other speaker, enrolled or unknown.");
  const texts = reason === "not_enough_speech" ? describeMissingSpeech(quality) : REASONS[reason];
  return createHeadline(reason === "replay_detected" ? "bad" : "unsure", ...texts);
}

function createRanking(candidates) {
  const ranking = createProbabilityBars("Candidates");
  ranking.show(
    candidates.map(({ speaker_id, llr, margin, probability }) => ({
      name: speaker_id,
      note: `LLR ${formatSigned(llr)}${margin > 0 ? `, margin ${margin.toFixed(1)}` : ""}`,
      probability,
    })),
  );
  return ranking.element;
}
