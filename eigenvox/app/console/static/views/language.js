// Identifies the language, with live probabilities during recording.

import { get, path, postAudio } from "../api.js";
import { setChildren, h } from "../dom.js";
import { getLanguageName } from "../format.js";
import { createProbabilityBars } from "../components/probability-bars.js";
import { createCapturePanel } from "../components/capture-panel.js";
import { createField, createSelect } from "../components/fields.js";
import { createEmptyState, createNotice } from "../components/messages.js";
import {
  createDetailList,
  createHeadline,
  createQualityWarning,
  describeMissingSpeech,
  getQualityDetails,
  formatSpeechProgress,
} from "../components/result.js";
import { createAsyncContainer } from "../components/runner.js";

const MAX_VISIBLE_LANGUAGES = 6;
const REASONS = {
  none_of_the_candidates: ["Another language", "This sounds like none of the candidates."],
  mixed_languages: ["More than one language", "Parts of the recording are clearly in different languages."],
  unsure: ["Not sure", "No language is likely enough. More speech, or fewer candidates, would help."],
  needs_reenrolling: ["No usable candidates", "These languages were enrolled with another bundle."],
};

export const language = {
  name: "language",
  title: "Language",
  description: "Speak any language, and watch the probabilities settle.",
  scope: "score",
  render(query) {
    return createAsyncContainer(async (signal) => {
      const [{ languages }, { routers }] = await Promise.all([
        get("languages", {}, signal),
        get("routers", {}, signal),
      ]);
      const selectedName = query.get("router");
      // A deleted router stays selected, so that its link does not silently test all languages.
      const routerNames = new Set([...routers.map(({ name }) => name), selectedName].filter(Boolean));
      const choices = [
        ["", `All ${languages.length} languages`],
        ...[...routerNames].map((name) => [name, `Router: ${name}`]),
      ];
      const router = createSelect(choices, selectedName, { name: "router" });
      const hint = ["A ", h("a", { href: "#routers" }, "router"), " narrows the choice, and names a destination."];
      const placeholderContent = createEmptyState(
        "language",
        "No result yet",
        "Press Record and talk. The bars move as you speak.",
      );
      const fields = createField("Candidates", router, hint);
      return createCapturePanel({ fields, placeholderContent, createJob: createLanguageJob });
    });
  },
};

async function createLanguageJob({ router }, show, signal) {
  if (router) await get(path`routers/${router}`, {}, signal); // a deleted router fails before recording starts
  const ranking = createProbabilityBars("Languages");
  const liveHeadline = h("div");
  return {
    task: router ? { router } : { language: true },
    caption: router ? `with the router ${router}` : "among all languages",
    update(result) {
      const speechSeconds = result?.language?.speech_seconds;
      setChildren(liveHeadline, createHeadline("live", "Listening…", formatSpeechProgress(speechSeconds)));
      ranking.show(result?.language ? computeBars(result.language) : []);
      if (!result) show(liveHeadline, ranking.element);
    },
    async finish(audio, final) {
      const result = (await final)?.language ?? (await postAudio("languages/identify", audio, { router }));
      const unavailableNames = result.unavailable.map(getLanguageName).join(", ");
      ranking.show(computeBars(result));
      show(
        createResultHeadline(result),
        ranking.element,
        unavailableNames &&
          createNotice("unsure", `Left out, as deleted or needing re-enrolling: ${unavailableNames}.`),
        createQualityWarning(result.quality),
        createDetailList(...getQualityDetails(result.quality)),
      );
    },
  };
}

/** The API's probabilities are conditional on the language being a candidate. The bars are unconditional. */
function computeBars({ languages, other_probability }) {
  const bars = languages.map(({ language, probability }) => ({
    name: getLanguageName(language),
    note: language,
    probability: probability * (1 - other_probability),
  }));
  if (bars.length <= MAX_VISIBLE_LANGUAGES) return bars;
  const hiddenBars = bars.splice(MAX_VISIBLE_LANGUAGES - 1);
  const probability = hiddenBars.reduce((sum, bar) => sum + bar.probability, 0);
  return [...bars, { name: `The other ${hiddenBars.length} candidates`, probability }];
}

function createResultHeadline({ language, route, reason, quality }) {
  const destination = route && [" The call goes to ", h("code", route)];
  if (reason) {
    const [title, text] = reason === "not_enough_speech" ? describeMissingSpeech(quality) : REASONS[reason];
    return createHeadline("unsure", title, [text, destination]);
  }
  return createHeadline(
    "good",
    language ? getLanguageName(language) : "Routed",
    destination || "The likeliest of the candidates.",
  );
}
