// Runs on the audio thread, and posts the input as 16-bit samples, twenty times a second.

const FRAME_SAMPLES = Math.round(sampleRate / 20);

class PcmWorklet extends AudioWorkletProcessor {
  #frame = new Int16Array(FRAME_SAMPLES);
  #sampleCount = 0;

  process([[samples = []]]) {
    for (const sample of samples) {
      this.#frame[this.#sampleCount++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
      if (this.#sampleCount === FRAME_SAMPLES) {
        this.port.postMessage(this.#frame);
        this.#sampleCount = 0;
      }
    }
    return true;
  }
}

registerProcessor("pcm-worklet", PcmWorklet);
