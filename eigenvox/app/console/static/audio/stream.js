// A client of WS /v1/stream. A browser cannot set its headers, so the key goes in the first frame.

import { get } from "../api.js";
import { createProblemError } from "../problems.js";
import { getApiKey } from "../session.js";

const FINAL_RESULT_TIMEOUT_MS = 15_000;
// The user decides when to stop, and watches the scores change until then.
const STREAM_OPTIONS = { encoding: "pcm16", early: false, frequent_scores: true };

/** `final` resolves to the last result, or to null if the stream fails. No callback runs after `stop`. */
export function openStream(task, sampleRate, onUpdate, onError) {
  const socket = new WebSocket(new URL("v1/stream", location.href).href.replace(/^http/, "ws"));
  const { promise: final, resolve } = Promise.withResolvers();
  const pendingFrames = [JSON.stringify({ key: getApiKey(), sample_rate: sampleRate, ...STREAM_OPTIONS, ...task })];
  let isStopped = false;
  let wasOpened = false;
  let problem = null;

  async function describeFailure() {
    if (problem) return createProblemError(problem).message;
    try {
      await get("console/session"); // a WebSocket does not report why it failed
    } catch (error) {
      return error.message;
    }
    return wasOpened
      ? "The live connection was interrupted."
      : "The live connection failed. A proxy in front of the service must let WebSockets through.";
  }
  function send(frame) {
    if (socket.readyState === WebSocket.CONNECTING) pendingFrames.push(frame);
    else if (socket.readyState === WebSocket.OPEN) socket.send(frame);
  }
  socket.onopen = () => {
    wasOpened = true;
    pendingFrames.splice(0).forEach(send);
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.error) problem = message.error;
    else if (message.final) resolve(message);
    else if (!isStopped) onUpdate(message);
  };
  socket.onclose = () => resolve(null);
  final.then(async (result) => {
    if (result || isStopped) return;
    const message = await describeFailure();
    if (!isStopped) onError(message);
  });
  return {
    final,
    send,
    stop() {
      isStopped = true;
      send(JSON.stringify({ event: "stop" }));
      setTimeout(() => socket.close(), FINAL_RESULT_TIMEOUT_MS);
    },
  };
}
