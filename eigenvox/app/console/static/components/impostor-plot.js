// A histogram of the site's impostor scores, drawn against the threshold and the margin.

import { h } from "../dom.js";
import { formatCount, formatSigned } from "../format.js";

const TICK_STEP = 5;

/** `model` is a speaker bundle's entry in GET /v1/models, with an `impostor_histogram`. */
export function createImpostorPlot(model) {
  const { impostor_histogram: histogram, impostor_trials: trialCount, margin, max_margin: maxMargin } = model;
  const { threshold, start, bin_width: binWidth, counts } = histogram;
  const end = start + binWidth * counts.length;
  const minLlr = TICK_STEP * Math.floor(Math.min(start, 0) / TICK_STEP);
  const maxLlr = TICK_STEP * Math.ceil(Math.max(end, threshold + maxMargin + 1) / TICK_STEP);
  const toPosition = (llr) => `${(100 * (llr - minLlr)) / (maxLlr - minLlr)}%`;
  const toSpan = (from, to) => ({ "--from": toPosition(from), "--to": toPosition(to) });
  // The count axis is logarithmic, because the few trials near the threshold are the ones that matter.
  const maxCount = Math.max(...counts, 10);
  const toHeight = (count) => `${(100 * Math.log(2 * count)) / Math.log(2.5 * maxCount)}%`;
  const countTicks = Array.from({ length: Math.floor(Math.log10(maxCount)) + 1 }, (_, exponent) => 10 ** exponent);
  const llrTicks = Array.from({ length: (maxLlr - minLlr) / TICK_STEP + 1 }, (_, index) => minLlr + TICK_STEP * index);

  function createBar(count, index) {
    const from = start + binWidth * index;
    const title = `${formatCount(count, "trial")} from ${formatSigned(from)} to ${formatSigned(from + binWidth)}`;
    const tone = from + binWidth / 2 > threshold ? ".bad" : "";
    return count > 0 && h(`i.bin${tone}`, { title, ...toSpan(from, from + binWidth), "--height": toHeight(count) });
  }

  const formatFalseAccepts = (rate) =>
    `${Math.round(rate * trialCount).toLocaleString("en")} (${Number((100 * rate).toPrecision(2))}%)`;
  const label =
    `${formatCount(trialCount, "impostor trial")} with LLRs from ${formatSigned(start)} to ${formatSigned(end)}, ` +
    `against a threshold of ${formatSigned(threshold)} and a margin of ${margin.toFixed(1)}`;
  return h(
    "figure.impostor-plot",
    h(
      "div.plot-area",
      { role: "img", "aria-label": label },
      countTicks.map((count) =>
        h("span.count-tick", { "--height": toHeight(count) }, count.toLocaleString("en", { notation: "compact" })),
      ),
      maxMargin > margin && h("i.max-margin", toSpan(threshold + margin, threshold + maxMargin)),
      margin > 0 && h("i.mean-margin", toSpan(threshold, threshold + margin)),
      counts.map(createBar),
      h("i.threshold-line", toSpan(threshold, threshold)),
      llrTicks.map((llr) => h("span.llr-tick", { "--from": toPosition(llr) }, formatSigned(llr, 0))),
    ),
    h(
      "figcaption",
      h(
        "ul.legend",
        h("li", h("i.bin"), "Trials by LLR, on a log scale"),
        h("li", h("i.threshold-line"), `Default threshold ${formatSigned(threshold)}`),
        h("li", h("i.mean-margin"), `Mean margin ${margin.toFixed(1)}`),
        maxMargin > margin && h("li", h("i.max-margin"), `Largest margin ${maxMargin.toFixed(1)}`),
      ),
      h(
        "p",
        `Of ${formatCount(trialCount, "trial")} between enrolled speakers, `,
        h("b", formatFalseAccepts(model.false_accept_rate_without_margin)),
        " reach the threshold, and ",
        h("b", formatFalseAccepts(model.false_accept_rate)),
        " reach it with each speaker's margin added. ",
        h("span.muted", "The second figure is optimistic, because the margin is fitted to these trials."),
      ),
    ),
  );
}
