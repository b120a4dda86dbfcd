// Elements that all result cards share.

import { createDescriptionList, h } from "../dom.js";
import { formatSeconds } from "../format.js";
import { createIcon } from "../icons.js";
import { NO_SPEECH_ADVICE } from "../problems.js";
import { createNotice } from "./messages.js";

const MAX_CLIPPING_FRACTION = 0.01;
const MIN_SNR_DB = 10;

/** Returns the title and the text for the reason `not_enough_speech`. */
export const describeMissingSpeech = ({ speech_seconds }) =>
  speech_seconds
    ? ["Not enough speech", "There was under a second of speech. A few sentences are needed."]
    : ["No speech found", NO_SPEECH_ADVICE];

/** `tone` is good, bad or unsure; or live, while audio is being captured or processed. */
export const createHeadline = (tone, title, text) =>
  h(
    `div.headline.${tone}`,
    h("span.icon-circle", createIcon(tone === "live" ? "microphone" : tone)),
    h("div", h("h2", title), h("p", text)),
  );

export const formatSpeechProgress = (speechSeconds) =>
  speechSeconds ? `${formatSeconds(speechSeconds)} of speech so far.` : "Speak as you would on a call.";

/** Takes [label, value] pairs, and skips falsy entries. */
export const createDetailList = (...pairs) => createDescriptionList("detail-list", pairs.filter(Boolean));

export const getQualityDetails = ({ speech_seconds, snr_db }) => [
  ["Speech", formatSeconds(speech_seconds)],
  ["Signal to noise", `${Math.round(snr_db)} dB`],
];

export function createQualityWarning({ speech_seconds, clipping, snr_db }) {
  if (clipping > MAX_CLIPPING_FRACTION)
    return createNotice("unsure", "The audio is clipped. Lower the input level, or move back a little.");
  if (speech_seconds && snr_db < MIN_SNR_DB)
    return createNotice("unsure", "The audio is noisy. A quieter place gives surer results.");
}
