// Records the microphone, and streams it to the service in real time.

import { openMicrophone } from "./microphone.js";
import { openStream } from "./stream.js";
import { encodeWav } from "./wav.js";

const MAX_SECONDS = 60;

/**
 * Resolves, after `stopped` or MAX_SECONDS, to the WAV blob and a promise of the stream's final result.
 * If the stream fails, recording continues, and that result is null.
 */
export async function record(task, stopped, { onStart, onFrame, onUpdate, onStreamError }) {
  const frames = [];
  const { promise: ended, resolve: end } = Promise.withResolvers();
  stopped.then(end);
  const microphone = await openMicrophone(handleFrame, end);
  const stream = openStream(task, microphone.sampleRate, onUpdate, onStreamError);
  function handleFrame(frame) {
    const seconds = (frames.push(frame) * frame.length) / microphone.sampleRate;
    stream.send(frame);
    onFrame(frame, seconds);
    if (seconds >= MAX_SECONDS) end();
  }
  stream.final.then((final) => final && end());
  onStart();
  await ended;
  microphone.close();
  stream.stop();
  return { blob: encodeWav(frames, microphone.sampleRate), final: stream.final };
}
