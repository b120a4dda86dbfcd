// Lists and deletes enrolled languages. #languages?enroll=CODE adds a recording to one.

import { get, path, postAudio, remove } from "../api.js";
import { h } from "../dom.js";
import { formatSeconds, getLanguageName } from "../format.js";
import { buildHref } from "../navigation.js";
import { catchCode, ConsoleError } from "../problems.js";
import { hasScope } from "../session.js";
import { createCapturePanel } from "../components/capture-panel.js";
import { createEnrolledRow } from "../components/enrolled-row.js";
import { createEnrollmentJob, describeOutcome } from "../components/enrollment-job.js";
import { createField, createNameInput } from "../components/fields.js";
import { createPagedList } from "../components/list.js";
import { createEmptyState } from "../components/messages.js";
import { createAddLink, createLinkButton, createToolbar, requireScope } from "../components/page.js";
import { createHeadline } from "../components/result.js";

const NEW_LANGUAGE_PROGRESS = { speech_seconds: 0, speech_seconds_needed: 120 };
const ADVICE = "Use ten or more speakers, one in each recording, on the same kind of line as your calls.";
const ROUTER_CONSEQUENCE = "Routers that name it keep only their other languages.";

export const enrolledLanguages = {
  name: "languages",
  title: "Enrolled languages",
  description: "Languages and dialects that you add from your own recordings, beside the built-in ones.",
  render(query) {
    if (query.has("enroll")) return requireScope("enroll", () => createLanguageEnrollment(query.get("enroll")));
    const loadPage = async (_, signal) => ({ rows: await fetchLanguageRows(signal) });
    const builtInLink = createLinkButton("#models", "Show the built-in languages");
    return h(
      "div.stack",
      hasScope("enroll") && createToolbar(null, createAddLink("#languages?enroll", "Enroll a language")),
      createPagedList({
        loadPage,
        emptyState: createEmptyState("languages", "No enrolled languages yet", ADVICE, builtInLink),
      }),
    );
  },
};

/** Resolves to the rows of all enrolled languages, or only that of `code`. */
async function fetchLanguageRows(signal, code) {
  const { languages } = await get("languages", {}, signal);
  return Promise.all(
    languages
      .filter(({ language, status }) => (code ? language === code : status !== "built_in"))
      .map(async (entry) =>
        createLanguageRow(entry, await get(path`languages/${entry.language}/enrollments`, {}, signal)),
      ),
  );
}

function createLanguageRow({ language: code, status, speech_seconds, speech_seconds_needed }, enrollments) {
  const languagePath = path`languages/${code}`;
  return createEnrolledRow({
    name: code,
    status,
    notes: [
      `${formatSeconds(speech_seconds)} of speech`,
      speech_seconds_needed && `${formatSeconds(speech_seconds_needed)} more needed`,
    ],
    actions:
      hasScope("enroll") &&
      createLinkButton(buildHref("languages", { enroll: code }), "Add speech", `Add speech to ${code}`),
    enrollments,
    resourcePath: languagePath,
    enrollmentConsequence:
      enrollments.length === 1
        ? `This is the only recording, so ${code} is deleted too. ${ROUTER_CONSEQUENCE}`
        : "The language's model is rebuilt from the other recordings.",
    getDeletionOptions: () => ({
      consequence: `Its voiceprints are erased for good. ${ROUTER_CONSEQUENCE}`,
      request: () => remove(languagePath).catch(catchCode("unknown_language")),
    }),
    fetchRow: async (signal) => (await fetchLanguageRows(signal, code))[0] ?? null,
  });
}

function createLanguageEnrollment(code) {
  const codeInput = createNameInput({ name: "code", value: code, required: true, placeholder: "fr-CA" });
  return h(
    "div.stack",
    createToolbar({ href: "#languages", label: "All enrolled languages", title: "Enroll a language" }),
    createCapturePanel({
      fields: createField("Language code", codeInput, "A new code creates a language. An enrolled one adds to it."),
      isWrite: true,
      demoClipType: "enrol",
      placeholderContent: createEmptyState("languages", "Two minutes of speech in all", ADVICE),
      createJob: createLanguageJob,
    }),
  );
}

async function createLanguageJob({ code }, show, signal) {
  const { languages } = await get("languages", {}, signal);
  const builtIn = languages.find(({ language, status }) => status === "built_in" && language === code.toLowerCase());
  if (builtIn) {
    const message = `${getLanguageName(builtIn.language)} is built in. For a dialect, use a code such as ${code}-north.`;
    throw new ConsoleError(message, { field: "code" });
  }
  const existing = languages.find(({ language }) => language === code);
  return createEnrollmentJob(show, {
    name: code,
    caption: `as the language ${code}`,
    initialProgress: existing ?? NEW_LANGUAGE_PROGRESS,
    enroll: (audio) => postAudio(path`languages/${code}/enrollments`, audio),
    createResultHeadline: (enrollment) => createLanguageHeadline({ ...enrollment, created: !existing }),
  });
}

function createLanguageHeadline(enrollment) {
  const { language: code, status } = enrollment;
  const outcome = describeOutcome(enrollment, "language");
  return status === "enrolled"
    ? createHeadline("good", `${code} is enrolled`, `${outcome} More speakers make it surer.`)
    : createHeadline("unsure", `${code} needs more speech`, `${outcome} It is a candidate already, but a weak one.`);
}
