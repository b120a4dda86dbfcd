// The loudness of a recording, as a row of bars.

import { h } from "../dom.js";

const BAR_COUNT = 56;
const RANGE_DB = 50;

export function computeLevel(frame) {
  const power = frame.reduce((sum, sample) => sum + (sample / 32768) ** 2, 0) / frame.length;
  return Math.min(1, Math.max(0, 1.2 + (10 * Math.log10(power)) / RANGE_DB)) ** 2;
}

export function createWaveform() {
  const bars = Array.from({ length: BAR_COUNT }, () => h("i"));
  let levels = [];
  const draw = (visibleLevels) =>
    bars.forEach((bar, index) => bar.style.setProperty("--level", visibleLevels[index] ?? 0));
  return {
    element: h("div.waveform", { "aria-hidden": "true" }, bars),
    clear() {
      draw((levels = []));
    },
    add(frame) {
      levels.push(computeLevel(frame));
      draw(levels.slice(-BAR_COUNT));
    },
    showOverview() {
      draw(bars.map((_, index) => levels[Math.floor((index * levels.length) / BAR_COUNT)]));
    },
  };
}
