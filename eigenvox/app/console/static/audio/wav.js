// Encodes frames of 16-bit mono samples as a WAV file.

export function encodeWav(frames, sampleRate) {
  const dataBytes = frames.reduce((sum, frame) => sum + frame.byteLength, 0);
  const uint32 = (...values) => Uint32Array.from(values);
  const uint16 = (...values) => Uint16Array.from(values);
  const format = [uint16(1, 1), uint32(sampleRate, 2 * sampleRate), uint16(2, 16)];
  return new File(
    ["RIFF", uint32(36 + dataBytes), "WAVEfmt ", uint32(16), ...format, "data", uint32(dataBytes), ...frames],
    "microphone.wav",
  );
}
