// Controls for the decoding parameters of one file. They appear only after the service has asked for them.

import { h } from "../dom.js";
import { createField, createSelect } from "./fields.js";

const RAW_FORMAT_CODES = ["not_audio", "sample_rate_needed"];
const ENCODINGS = [
  ["mulaw", "mu-law"],
  ["alaw", "A-law"],
  ["pcm16", "16-bit PCM"],
  ["gsm", "GSM"],
];
const SAMPLE_RATES = [8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000].map((rate) => [rate, `${rate} Hz`]);

/** `onSelect` gets the query parameters. */
export const createChannelButtons = (channels, selectedChannel, onSelect) =>
  channels.map((channel) =>
    h(
      "button",
      { "aria-pressed": String(channel === selectedChannel), onclick: () => onSelect({ channel }) },
      `Channel ${channel}`,
    ),
  );

/** Returns null unless `error` is about the format and `file` may be audio. `onSubmit` gets the query parameters. */
export function createRawFormatForm(error, file, onSubmit) {
  if (!RAW_FORMAT_CODES.includes(error.code) || /^(image|text|video)\/|\/(pdf|zip|json)$/.test(file.type)) return null;
  const encoding = createSelect(ENCODINGS, error.code === "sample_rate_needed" ? "pcm16" : "mulaw");
  const sampleRate = createSelect(SAMPLE_RATES);
  const onclick = () => onSubmit({ encoding: encoding.value, sample_rate: sampleRate.value });
  return h(
    "details.raw-format",
    { open: error.code !== "not_audio" },
    h("summary", "It is raw telephone audio"),
    h("div.columns", createField("Encoding", encoding), createField("Sample rate", sampleRate)),
    h("button", { onclick }, "Send in this format"),
  );
}
