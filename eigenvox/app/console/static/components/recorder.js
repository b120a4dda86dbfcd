// The Record button, with the waveform and the elapsed time.

import { record } from "../audio/recording.js";
import { h, setChildren } from "../dom.js";
import { formatSeconds } from "../format.js";
import { createIcon } from "../icons.js";
import { createWaveform } from "./waveform.js";

const DROP_HINT = "You can also drop an audio file here.";

/** `onRecord` handles a click while nothing is being recorded. */
export function createRecorder(onRecord, fileButton, statusElement) {
  const waveform = createWaveform();
  const hint = h("p.hint");
  const button = h("button.primary", { onclick: () => (stop ?? onRecord)() });
  const element = h("div.recorder", waveform.element, h("div.actions", button, fileButton), hint, statusElement);
  let stop = null; // a function while recording

  function setStop(value) {
    stop = value;
    setChildren(button, createIcon(stop ? "stop" : "microphone"), stop ? "Stop" : "Record");
    setChildren(hint, stop ? "Recording" : DROP_HINT);
    element.classList.toggle("recording", Boolean(stop));
  }

  /** Records until Stop is pressed or `signal` aborts. See `record` for the callbacks and the result. */
  async function recordAudio(task, signal, { onStart, ...callbacks }) {
    signal.throwIfAborted();
    const stopped = Promise.withResolvers();
    signal.addEventListener("abort", stopped.resolve);
    const recording = await record(task, stopped.promise, {
      ...callbacks,
      onStart() {
        if (signal.aborted) return;
        setStop(stopped.resolve);
        waveform.clear();
        onStart();
      },
      onFrame(frame, seconds) {
        waveform.add(frame);
        setChildren(hint, `Recording · ${formatSeconds(seconds)}`);
      },
    });
    if (stop === stopped.resolve) setStop(null);
    signal.throwIfAborted();
    waveform.showOverview();
    return recording;
  }

  setStop(null);
  return { element, button, recordAudio, clear: waveform.clear };
}
