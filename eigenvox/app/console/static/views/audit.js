// The audit trail. #audit?speaker=ID and #audit?call=ID filter it; with the first, it offers the speaker's data export.

import { get, path, request } from "../api.js";
import { createDescriptionList, h } from "../dom.js";
import { formatSigned } from "../format.js";
import { createIcon } from "../icons.js";
import { buildHref, reloadView } from "../navigation.js";
import { ConsoleError } from "../problems.js";
import { createField, createNameInput } from "../components/fields.js";
import { createForm } from "../components/form.js";
import { createPagedList } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import { createRow } from "../components/page.js";
import { createRunner } from "../components/runner.js";

const PAGE_SIZE = 50;
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const OUTCOME_TONES = new Map([
  ...["accept", "identified", "enrolled"].map((outcome) => [outcome, "good"]),
  ...["inconclusive", "unsure", "ambiguous", "forced"].map((outcome) => [outcome, "unsure"]),
  ...["reject", "replay_detected", "voice_mismatch", "watchlist_match", "high"].map((outcome) => [outcome, "bad"]),
]);

export const audit = {
  name: "audit",
  title: "Audit trail",
  description: "Every decision and change, newest first, with the key that asked for it.",
  scope: "admin",
  render(query) {
    const [speakerId, callId] = [query.get("speaker"), query.get("call")];
    async function loadPage(before, signal) {
      const filters = { speaker_id: speakerId, call_id: callId };
      const { events, next } = await get("audit", { ...filters, limit: PAGE_SIZE, before }, signal);
      return { rows: events.map(createEventRow), next };
    }
    const hint = speakerId || callId ? "No event matches the filter. Ids are case-sensitive." : "Nothing has happened.";
    return h(
      "div.stack.audit",
      createFilterForm(speakerId, callId),
      speakerId && createExportCard(speakerId),
      createPagedList({ loadPage, emptyState: createEmptyState("audit", "No events", hint) }),
    );
  },
};

function createFilterForm(speakerId, callId) {
  function applyFilters(values) {
    const filters = Object.entries(values).filter(([, value]) => value);
    const href = buildHref("audit", filters.length > 0 && filters);
    if (href === location.hash) reloadView();
    else location.hash = href;
  }
  return createForm({
    fields: [
      createField("Speaker id", createNameInput({ name: "speaker", value: speakerId, placeholder: "Any" })),
      createField("Call id", createNameInput({ name: "call", value: callId, placeholder: "Any" })),
    ],
    submitLabel: "Filter",
    isWrite: false,
    request: (values) => values,
    onSuccess: applyFilters,
  });
}

function createExportCard(id) {
  const card = h("section.card.stack", { "aria-label": "Data export" });
  const runner = createRunner(card);

  // The body is saved unparsed, because JavaScript would round its 64-bit integers.
  const fetchExport = (signal) =>
    request("GET", path`speakers/${id}/export`, { signal, responseType: "blob" }).catch((error) => {
      throw error.code === "speaker_not_found" ? new ConsoleError(`Nothing is stored about ${id}.`) : error;
    });

  function saveExport(blob) {
    const href = URL.createObjectURL(blob);
    h("a", { href, download: `speaker-${id}.json` }).click();
    URL.revokeObjectURL(href);
  }

  const onclick = () => runner.run({ label: "Exporting…", request: fetchExport, onSuccess: saveExport });
  const warning =
    "It includes voiceprints, and other people's attempts to pass as them. Review it before you hand it over.";
  card.append(
    h(
      "div.export",
      h("div", h("h2", `All that is stored about ${id}`), h("small", warning)),
      h("div.actions", runner.statusElement, h("button", { onclick }, createIcon("download"), "Export as JSON")),
    ),
    runner.errorElement,
  );
  return card;
}

const formatCode = (code) => code.replaceAll("_", " ");
const formatLlr = (llr) => llr !== null && formatSigned(llr);
const createFilterLink = (filter, id) => id && h("a", { href: buildHref("audit", { [filter]: id }) }, id);

function createEventRow(event) {
  const isHit = event.action === "watchlist_hit";
  const tone = isHit ? "bad" : (OUTCOME_TONES.get(event.outcome) ?? "plain");
  const details = [
    ["Speaker", createFilterLink("speaker", event.speaker_id)],
    ["Best candidate", !event.speaker_id && createFilterLink("speaker", event.candidate_speaker_id)],
    ["Call", createFilterLink("call", event.call_id)],
    ["LLR", formatLlr(event.llr)],
    ["Threshold", formatLlr(event.threshold)],
    ["Margin", event.margin > 0 && event.margin.toFixed(1)],
    ["Watchlist", event.watchlist],
    ["Risk", event.watchlist_risk],
    ["Member", event.watchlist_member_id],
    ["Member's LLR", formatLlr(event.watchlist_llr)],
    ["Subject", event.subject !== event.watchlist && event.subject],
    ["Bundle", event.bundle],
  ].filter(([, value]) => value);
  return createRow({
    name: formatCode(event.action.replace(/^put_/, "save_")),
    badge: h(`span.badge.${tone}`, `${isHit ? "during " : ""}${formatCode(event.outcome)}`),
    notes: [
      TIME_FORMAT.format(new Date(event.at)),
      event.interim && "interim result",
      `by ${event.actor}`,
      event.request_id && `request ${event.request_id}`,
    ],
    content: createDescriptionList("event-details", details),
  });
}
