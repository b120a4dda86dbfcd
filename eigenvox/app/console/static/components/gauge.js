// A log-likelihood ratio, drawn against its threshold.

import { setChildren, h } from "../dom.js";
import { formatSigned } from "../format.js";

const AXIS_STEP = 5;
const MIN_AXIS_LIMIT = 10;

/** One element for a whole recording, so that CSS transitions animate the needle. */
export function createGauge() {
  const needle = h("div.needle");
  const thresholdMarker = h("div.threshold");
  const ticks = h("div.ticks");
  const zones = h("div.zones", h("i.bad", "Reject"), h("i.unsure", "Unsure"), h("i.good", "Accept"));
  const element = h("div.gauge", { role: "img" }, zones, ticks, thresholdMarker, needle);
  let axisLimit = MIN_AXIS_LIMIT; // never decreases, so that a fluctuating LLR does not keep rescaling the axis
  function show(llr, threshold) {
    axisLimit = Math.max(axisLimit, AXIS_STEP * Math.ceil((Math.max(Math.abs(llr), threshold) + 2) / AXIS_STEP));
    const toPosition = (value) => `${50 + (50 * value) / axisLimit}%`;
    element.ariaLabel = `LLR ${formatSigned(llr)}, against a threshold of ${formatSigned(threshold)}`;
    element.style.setProperty("--llr", toPosition(llr));
    element.style.setProperty("--threshold", toPosition(threshold));
    setChildren(needle, h("b", `LLR ${formatSigned(llr)}`));
    setChildren(thresholdMarker, h("span", `threshold ${formatSigned(threshold)}`));
    setChildren(
      ticks,
      [-axisLimit, 0, axisLimit].map((value) => h("span", formatSigned(value, 0))),
    );
  }
  return { element, show };
}
