// Shows who speaks when in a recording that has several voices, plays each voice, and lets the user choose one.

import { postAudio } from "../api.js";
import { createPlayer } from "../audio/player.js";
import { h, setChildren } from "../dom.js";
import { formatCount, formatSeconds } from "../format.js";
import { createIcon } from "../icons.js";
import { createNotice } from "./messages.js";
import { createHeadline } from "./result.js";
import { loadInto } from "./runner.js";
import { computeLevel } from "./waveform.js";

const SAMPLE_RATE = 8000; // of POST /v1/console/playback
const BAR_COUNT = 96;
const HUES = [272, 55, 175, 350, 230, 125, 315, 25]; // a recording has at most 8 voices

const formatTime = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const formatVoice = (index) => `voice ${index + 1}`;

/** `diarization` has `speakers` and `turns`. `onSelect` gets the query parameters that select a voice. */
export function createVoicePicker(diarization, audio, onSelect) {
  const container = h("div.voice-picker", { "aria-live": "off" }); // playback changes its text continuously
  loadInto(container, async (signal) => {
    const content = await postAudio("console/playback", { ...audio, signal }, {}, "arrayBuffer");
    return createTimeline(diarization, new Int16Array(content), onSelect);
  }).then(() => container.scrollIntoView({ block: "nearest", behavior: "smooth" }));
  const title = `This recording has ${formatCount(diarization.speakers.length, "voice")}`;
  return [createHeadline("unsure", title, "Nothing is stored yet. Listen, and choose the voice to enroll."), container];
}

function createTimeline({ speakers, turns }, samples, onSelect) {
  const playableSeconds = samples.length / SAMPLE_RATE;
  const totalSeconds = Math.max(playableSeconds, turns.at(-1).end);
  const toPosition = (seconds) => `${(100 * seconds) / totalSeconds}%`;
  const player = createPlayer(samples, SAMPLE_RATE, showProgress);
  const playButtons = new Map(); // keyed by the turns that each plays
  const timeLabel = h("small");
  const slider = h("input", {
    type: "range",
    max: totalSeconds,
    step: "any",
    "aria-label": "Playback position",
    oninput: () => player.seek(slider.valueAsNumber),
  });

  function createPlayButton(selectedTurns, name) {
    const button = h("button.play", { "aria-label": `Play ${name}`, onclick: () => player.toggle(selectedTurns) });
    playButtons.set(selectedTurns, button);
    return setChildren(button, createIcon("play"), createIcon("pause"));
  }

  function showProgress() {
    const { currentTime } = player.element;
    slider.value = currentTime;
    slider.ariaValueText = timeLabel.textContent = `${formatTime(currentTime)} of ${formatTime(totalSeconds)}`;
    for (const [selectedTurns, button] of playButtons) button.ariaPressed = player.isPlaying(selectedTurns);
  }

  function createBar(_, barIndex) {
    const [from, center, to] = [0, 0.5, 1].map((offset) => ((barIndex + offset) * totalSeconds) / BAR_COUNT);
    const turn = turns.find(({ start, end }) => start <= center && center < end);
    const level = computeLevel(samples.subarray(from * SAMPLE_RATE, to * SAMPLE_RATE)) || 0; // NaN without samples
    return h(turn ? "i.voice" : "i", { "--level": level, "--hue": HUES[turn?.index] });
  }

  function createVoiceRow({ index, speech_seconds }) {
    const name = formatVoice(index);
    const ownTurns = turns.filter((turn) => turn.index === index);
    const times = ownTurns.map(({ start, end }) => `${formatTime(start)} to ${formatTime(end)}`).join(", ");
    return h(
      "li.voice",
      { "--hue": HUES[index] },
      h(
        "div.turns",
        { role: "img", "aria-label": `Turns of ${name}: ${times}` },
        ownTurns.map(({ start, end }) => h("i", { "--from": toPosition(start), "--to": toPosition(end) })),
      ),
      createPlayButton(ownTurns, name),
      h("p", h("b", name), h("small", `${formatSeconds(speech_seconds)} in ${formatCount(ownTurns.length, "turn")}`)),
      h("button", { onclick: () => onSelect({ speaker_index: index }) }, `Enroll ${name}`),
    );
  }

  const elements = [
    h("div.actions", createPlayButton(null, "the recording"), timeLabel, player.element),
    h("div.timeline", h("div.waveform", Array.from({ length: BAR_COUNT }, createBar)), slider),
    h("ol", { "aria-label": "Voices" }, speakers.map(createVoiceRow)),
    totalSeconds > playableSeconds + 1 &&
      createNotice("plain", `Only the first ${formatTime(playableSeconds)} can be played here.`),
  ];
  showProgress();
  return elements;
}
