// The loaded bundles: their training data, measured error and margin.

import { get } from "../api.js";
import { createDescriptionList, h } from "../dom.js";
import { formatCount, getLanguageName } from "../format.js";
import { createIcon } from "../icons.js";
import { createImpostorPlot } from "../components/impostor-plot.js";
import { createNotice } from "../components/messages.js";
import { loadInto } from "../components/runner.js";

// Each metric's title, unit and definition. A card's rates are in percent.
const METRICS = new Map([
  ["eer", ["EER", "%", "The rate at which misses equal false accepts."]],
  ["not_accepted", ["Not accepted", "%", "True callers below the default threshold."]],
  ["false_accepts", ["False accepts", "%", "Impostors at or above the default threshold."]],
  ["dcf", ["DCF", "", "Misses plus 99 times false accepts. Accepting nobody costs 1."]],
  ["min_dcf", ["minDCF", "", "DCF at the optimal threshold for the data."]],
  ["error", ["Error", "%", "Tests whose likeliest language is wrong."]],
  ["sure", ["Sure", "%", "Answers with a probability of 0.9 or more."]],
  ["error_when_sure", ["Error when sure", "%", "The fraction of sure answers that are wrong."]],
  ["cavg", ["Cavg", "%", "The closed-set average detection cost."]],
  ["cllr", ["Cllr", "", "The cost of the scores in bits. Lower is better."]],
  ["min_cllr", ["minCllr", "", "Cllr after optimal calibration on the data."]],
  ["unanswered", ["Unanswered", "%", "Tests with under a second of speech."]],
]);
const NETWORK_CREDIT_PREFIX = "Pretrained network: ";
const NO_MEASUREMENTS_MESSAGE =
  "This bundle carries no measurements. `eigenvox evaluate` measures it on labeled calls.";

export const models = {
  name: "models",
  title: "Models",
  description:
    "The bundles in use, and how often they were wrong when measured. Your own calls may be easier or harder.",
  render() {
    const container = h("div.stack");
    loadInto(container, async (signal) => {
      const response = await get("models", {}, signal);
      const { version, models, speakers, speakers_needing_reenrolling: reenrollmentCount } = response;
      // That page runs a CDN's script, which must not share this tab's key.
      const reference = h("a", { href: "docs", target: "_blank", rel: "noopener" }, "API reference");
      return [
        reenrollmentCount > 0 &&
          createNotice(
            "unsure",
            `${formatCount(reenrollmentCount, "speaker")} must be enrolled again for this bundle.`,
          ),
        models.map(createModelCard),
        h("small", `eigenvox ${version} · ${formatCount(speakers, "speaker")} · `, reference),
      ];
    });
    return container;
  },
};

function createModelCard(model) {
  const { task, name, fingerprint, trained_on, calibrated_on, credits, measured, note } = model;
  const columns = [...METRICS.keys()].filter((metric) => measured.some(({ figures }) => metric in figures));
  const definitions = columns.map((metric) => METRICS.get(metric)).map(([title, , definition]) => [title, definition]);
  const { networks = [], corpora = [] } = Object.groupBy(credits, (credit) =>
    credit.startsWith(NETWORK_CREDIT_PREFIX) ? "networks" : "corpora",
  );
  const networkNames = networks.map((credit) => credit.slice(NETWORK_CREDIT_PREFIX.length));
  return h(
    "section.card.stack",
    { "aria-label": name },
    h(
      "div.headline",
      h("span.icon-circle", createIcon(task === "speaker" ? "speakers" : "language")),
      h("div", h("h2", name), h("p", `${task === "speaker" ? "Speaker" : "Language"} bundle `, h("code", fingerprint))),
    ),
    note && createNotice("unsure", note),
    !model.active && createNotice("plain", describeEarlierBundle(model)),
    createTermList([
      ["Pretrained networks", networkNames.join("; ") || "None"],
      ["Trained on", trained_on || "Not stated"],
      ["Calibrated on", calibrated_on || "Not stated"],
    ]),
    task === "speaker" ? createImpostorSection(model) : createLanguageSection(model),
    h("h3", "Measured error"),
    measured.length ? createMetricTable(name, measured, columns) : createNotice("plain", NO_MEASUREMENTS_MESSAGE),
    h(
      "div",
      measured.length > 0 && h("details", h("summary", "What the figures mean"), createTermList(definitions)),
      corpora.length > 0 &&
        h(
          "details",
          h("summary", "Credits"),
          h(
            "ul",
            corpora.map((credit) => h("li", credit)),
          ),
        ),
    ),
  );
}

const describeEarlierBundle = ({ dependent_count: count }) =>
  `An earlier bundle. It still scores ${formatCount(count, "voice")}, and takes no new enrollments.`;

const createImpostorSection = (model) => [
  h("h3", "Impostor scores on this site"),
  model.impostor_histogram
    ? createImpostorPlot(model)
    : createNotice("plain", "They are plotted once two different people are enrolled. Until then the margin is 0."),
];

function createLanguageSection({ languages, measured_languages: measuredCodes }) {
  const unmeasuredCodes = languages.filter((code) => !measuredCodes.includes(code));
  const formatNames = (codes) => codes.map(getLanguageName).sort().join(", ");
  return [
    h("h3", formatCount(languages.length, "built-in language")),
    h(
      "div",
      createTermList([[`${measuredCodes.length} measured`, formatNames(measuredCodes) || "None"]]),
      unmeasuredCodes.length > 0 &&
        h(
          "details",
          h("summary", `${unmeasuredCodes.length} not measured: their error is unknown`),
          h("p", formatNames(unmeasuredCodes)),
        ),
    ),
  ];
}

const createTermList = (pairs) => createDescriptionList("terms", pairs);

function createMetricTable(name, measured, columns) {
  const createCell = (value, unit) => h("td", value === undefined ? "–" : value.toFixed(unit ? 2 : 3) + unit);
  const createRow = ({ seconds, figures }) =>
    h(
      "tr",
      h("th", { scope: "row" }, seconds === null ? "Whole" : `${Number(seconds.toFixed(1))} s`),
      columns.map((metric) => createCell(figures[metric], METRICS.get(metric)[1])),
    );
  const titles = ["Test", ...columns.map((metric) => METRICS.get(metric)[0])];
  const createRowGroup = ([data, measurements]) =>
    h(
      "tbody",
      h("tr", h("th.data", { scope: "rowgroup", colspan: titles.length }, h("span", data))),
      measurements.map(createRow),
    );
  return h(
    "div.scroll",
    { tabindex: 0, role: "group", "aria-label": `Measured error of ${name}` },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          titles.map((title) => h("th", { scope: "col" }, title)),
        ),
      ),
      [...Map.groupBy(measured, ({ data }) => data)].map(createRowGroup),
    ),
  );
}
