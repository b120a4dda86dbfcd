// Plays a recording, or only some of its turns.

import { h } from "../dom.js";
import { getViewSignal } from "../navigation.js";
import { encodeWav } from "./wav.js";

/** `samples` is an Int16Array. `onChange` runs on every animation frame during playback, and when it stops. */
export function createPlayer(samples, sampleRate, onChange) {
  const element = h("audio", { src: URL.createObjectURL(encodeWav([samples], sampleRate)) });
  getViewSignal().addEventListener("abort", () => URL.revokeObjectURL(element.src));
  let turns = null; // null plays everything
  let frameId;

  function skipToTurn() {
    const turn = turns.find(({ end }) => element.currentTime < end);
    if (!turn) element.pause();
    // Seeking rounds the time, so a position just before the start counts as inside the turn.
    else if (element.currentTime < turn.start - 0.01) element.currentTime = turn.start;
  }

  function handleProgress() {
    cancelAnimationFrame(frameId);
    if (turns && !element.paused) skipToTurn();
    if (!element.paused) frameId = requestAnimationFrame(handleProgress);
    onChange();
  }

  // A hidden tab gets `timeupdate` but no animation frames.
  for (const type of ["play", "pause", "timeupdate"]) element.addEventListener(type, handleProgress);
  const isPlaying = (selectedTurns) => !element.paused && turns === selectedTurns;
  return {
    element, // the browser pauses it when it leaves the document
    isPlaying,
    toggle(selectedTurns) {
      if (isPlaying(selectedTurns)) return element.pause();
      turns = selectedTurns;
      if (turns) element.currentTime = turns[0].start;
      element.play().catch((error) => {
        if (error.name !== "AbortError") throw error; // a pause before playback begins aborts it
      });
    },
    seek(seconds) {
      turns = null;
      element.currentTime = seconds;
    },
  };
}
