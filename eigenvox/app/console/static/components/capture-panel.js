// The capture panel: one card for audio input, and one for the result.

import { h, moveFocus, setChildren } from "../dom.js";
import { getViewSignal } from "../navigation.js";
import { createChannelButtons, createRawFormatForm } from "./decode-options.js";
import { readFields } from "./fields.js";
import { createFileSource } from "./files.js";
import { removeRow } from "./list.js";
import { announce, createActionRow, createNotice } from "./messages.js";
import { createRecorder } from "./recorder.js";
import { createHeadline } from "./result.js";
import { createRunner } from "./runner.js";
import { createVoicePicker, formatVoice } from "./voice-picker.js";

const RECORDING_NAME = "Your recording";

/**
 * A result or an error belongs to one audio source and one snapshot of `fields`, and is removed when either changes.
 *
 * `createJob(inputs, show, signal)` gets that snapshot, and throws if the request is bound to fail. Otherwise it
 * returns a job, which renders by calling `show(...elements)`:
 *   task                   the stream's options while recording
 *   caption                describes the inputs, after the name of the audio
 *   update(result)         receives each interim result, and null as the recording starts
 *   finish(audio, final)   `final` resolves to the stream's last result, or null if the audio must be uploaded
 * `createRecoveryAction(error, resend, audio)` may return an element to show with an error. `resend(query)` repeats
 * the request with the same snapshot. `isWrite` is true if the job enrolls the audio; if that has
 * several voices, the panel lets the user choose one.
 */
export function createCapturePanel({
  fields,
  isWrite = false,
  promptText,
  placeholderContent,
  demoClipType = "test",
  createJob,
  createRecoveryAction,
}) {
  const viewSignal = getViewSignal();
  const settings = h("fieldset.stack", { oninput: handleInput, onkeydown: handleKeyDown }, fields);
  const card = h("section.card.stack");
  const result = h("section.card.stack.result", { "aria-label": "Result", "aria-live": "polite" }, placeholderContent);
  const sourceRow = h("div.audio-row");
  const waitingRows = h("div.stack");
  const runner = createRunner(card, handleStateChange);
  const files = createFileSource(demoClipType, handleFile);
  const recorder = createRecorder(recordAndSend, files.button, runner.statusElement);
  // `{name, load(signal), query, channels}`. `query` holds decoding parameters, so they never apply to another file.
  let source = null;
  let isRecording = false;
  let hasResult = false;

  const isLocked = () => isRecording || runner.isWriting();

  function handleStateChange(isBusy) {
    if (!isBusy) isRecording = false;
    // A write cannot be superseded, so its fields must keep the values that its result or error refers to.
    if (runner.isWriting() && settings.contains(document.activeElement)) moveFocus(recorder.button);
    settings.disabled = recorder.button.ariaDisabled = runner.isWriting();
    for (const button of waitingRows.querySelectorAll(".send")) button.ariaDisabled = isLocked();
    showSourceRow(isBusy);
  }

  function clearResult() {
    hasResult = false;
    setChildren(result, placeholderContent);
  }

  function showSourceRow(isBusy) {
    const selectChannel = (query) => isLocked() || send({ ...source, query: { ...source.query, ...query } });
    const needsChannel = source?.channels && source.query?.channel === undefined;
    const canResend = !isBusy && !hasResult && !needsChannel;
    setChildren(
      sourceRow,
      source &&
        (canResend || source.channels) && [
          h("p", source.name),
          createActionRow(
            source.channels && createChannelButtons(source.channels, source.query?.channel, selectChannel),
            canResend && h("button", { onclick: () => send(source) }, "Send this audio"),
          ),
        ],
    );
  }

  function handleInput({ target }) {
    runner.cancel();
    runner.clearError();
    clearResult();
    showSourceRow(false);
    if (source && !isWrite && target.matches("select")) send(source);
  }

  function handleKeyDown({ key, target }) {
    if (key === "Enter" && target.matches("input") && source && !isLocked()) send(source);
  }

  function handleFile(file) {
    const sendFile = () => {
      recorder.clear();
      send(file);
    };
    if (!isLocked()) return sendFile();
    const row = h("div");
    function handleSend() {
      if (isLocked()) return;
      removeRow(row);
      sendFile();
    }
    const sendButton = h("button.send", { onclick: handleSend, "aria-disabled": "true" }, "Send it");
    const discardButton = h("button", { onclick: () => removeRow(row) }, "Discard it");
    const message = `${file.name} has not been sent, because other audio was in progress.`;
    waitingRows.append(setChildren(row, createNotice("unsure", message, sendButton, discardButton)));
    row.scrollIntoView({ block: "nearest" });
  }

  /** Returns the current values of `fields`, or shows the error and returns null. */
  function readInputs() {
    try {
      return readFields(settings);
    } catch (error) {
      runner.cancel();
      clearResult();
      showSourceRow(false);
      runner.showError(error);
      return null;
    }
  }

  /** Creates a job whose output is captioned with its inputs, and is ignored once `getSignal()` has aborted. */
  async function startJob(inputs, { name, query }, signal, getSignal = () => signal) {
    const selection = [
      query?.channel !== undefined && `channel ${query.channel}`,
      query?.speaker_index !== undefined && formatVoice(query.speaker_index),
    ].filter(Boolean);
    const suffix = selection.length ? `, ${selection.join(", ")}, ` : " ";
    const show = (...elements) =>
      getSignal().aborted || setChildren(result, h("p.caption", h("b", name), suffix, job.caption), elements);
    const job = await createJob(inputs, show, signal);
    return { ...job, show };
  }

  /** `overrides` are query parameters for this request only. `recording` is `{job, final, onStart}`. */
  function send(newSource, { inputs, overrides, recording } = {}) {
    source = newSource;
    inputs ??= readInputs();
    if (!inputs) return;
    let audio = null;
    clearResult();
    const resend = (query) => send(newSource, { inputs, overrides: { ...overrides, ...query } });
    const resendAs = (query) => send({ ...newSource, query: { ...newSource.query, ...query } }, { inputs, overrides });
    runner.run({
      label: `Sending ${newSource.name}…`,
      isWrite,
      async request(signal) {
        recording?.onStart(signal);
        const query = { ...newSource.query, ...overrides };
        const job = recording?.job ?? (await startJob(inputs, { ...newSource, query }, signal));
        audio = { blob: await newSource.load(signal), query, signal };
        if (!recording) job.show(createHeadline("live", "Listening…"));
        try {
          await job.finish(audio, recording?.final);
        } catch (error) {
          if (error.code !== "multiple_speakers" || viewSignal.aborted) throw error;
          job.show(createVoicePicker(error.problem, audio, resend));
          return { isStored: false };
        }
        if (isWrite && viewSignal.aborted) announce(`${newSource.name} was enrolled ${job.caption ?? ""}.`);
        return { isStored: isWrite };
      },
      onSuccess({ isStored }) {
        hasResult = true;
        // Enrolled audio must not go to the next id by accident. Another channel can still be selected.
        if (isStored) source = source.channels ? { ...source, query: { ...source.query, channel: undefined } } : null;
        showSourceRow(false);
        result.scrollIntoView({ block: "nearest", behavior: "smooth" });
      },
      onFailure(error) {
        source.channels ??= error?.problem?.channels;
        clearResult();
        showSourceRow(false);
      },
      createActions: (error) =>
        audio && [createRawFormatForm(error, audio.blob, resendAs), createRecoveryAction?.(error, resend, audio)],
    });
  }

  function recordAndSend() {
    const inputs = !isLocked() && readInputs();
    if (!inputs) return;
    let currentSignal; // that of the recording, and then that of sending it
    isRecording = true;
    source = null;
    clearResult();
    runner.run({
      label: "Starting…",
      async request(signal) {
        currentSignal = signal;
        const job = await startJob(inputs, { name: RECORDING_NAME }, signal, () => currentSignal);
        const recording = await recorder.recordAudio(job.task, signal, {
          onStart() {
            settings.disabled = true;
            card.ariaBusy = false;
            job.update(null);
            result.parentElement.scrollIntoView({ block: "nearest", behavior: "smooth" });
          },
          onUpdate: job.update,
          onStreamError: (message) =>
            setChildren(runner.errorElement, createNotice("unsure", `${message} The audio is sent when you stop.`)),
        });
        return { job, ...recording };
      },
      onSuccess({ job, blob, final }) {
        const onStart = (signal) => (currentSignal = signal);
        send({ name: RECORDING_NAME, load: () => blob }, { inputs, recording: { job, final, onStart } });
      },
      onFailure: clearResult,
    });
  }

  const prompt = promptText && h("blockquote", h("span.eyebrow", "Say anything, or read this"), promptText);
  const extras = h("div.extras", files.extras);
  setChildren(card, settings, recorder.element, runner.errorElement, sourceRow, waitingRows, prompt, extras);
  return h("div.capture-panel", card, result);
}
