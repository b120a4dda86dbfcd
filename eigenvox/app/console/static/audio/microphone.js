// Captures the microphone as frames of 16-bit samples at the device's sample rate.

import { ConsoleError } from "../problems.js";

// These filters are time-varying, which degrades a voiceprint.
const AUDIO_CONSTRAINTS = { noiseSuppression: false, echoCancellation: false, autoGainControl: false, channelCount: 1 };
const ERROR_MESSAGES = {
  NotAllowedError:
    "The browser may not use the microphone. Allow it for this site, beside the address, or choose a file.",
  NotFoundError: "No microphone was found. Plug one in, or choose a file.",
  NotReadableError: "The microphone cannot be read. Close other programs that use it, or choose a file.",
};

/** `onFrame` receives each Int16Array. `onDisconnect` is called if the device is removed. */
export async function openMicrophone(onFrame, onDisconnect) {
  if (!isSecureContext) {
    throw new ConsoleError(
      "Browsers record only over HTTPS or on localhost. Open the console that way, or choose a file.",
    );
  }
  const stream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS }).catch((error) => {
    throw new ConsoleError(ERROR_MESSAGES[error.name] ?? `The microphone failed: ${error.message}`);
  });
  const [track] = stream.getAudioTracks();
  const context = new AudioContext();
  let worklet;
  function close() {
    worklet?.port.close();
    track.stop();
    context.close();
  }
  try {
    await context.audioWorklet.addModule(new URL("pcm-worklet.js", import.meta.url));
    worklet = new AudioWorkletNode(context, "pcm-worklet", { channelCount: 1, channelCountMode: "explicit" });
    context.createMediaStreamSource(stream).connect(worklet).connect(context.destination); // the worklet's output is silent
    await context.resume();
  } catch (error) {
    close();
    throw new ConsoleError(`The microphone could not be started: ${error.message}`);
  }
  worklet.port.onmessage = ({ data }) => onFrame(data);
  track.onended = onDisconnect;
  return { sampleRate: context.sampleRate, close };
}
