// Converts the API's problem details to the console's wording, and to the name of the form control at fault.

export const UNREACHABLE_MESSAGE = "The service cannot be reached. Check that `eigenvox serve` is running.";
export const NO_SPEECH_ADVICE =
  "Silence, tones and music do not count. If you spoke, check that the right microphone is selected and not muted.";

/** Maps a code to `[control name, message, link]`. Other codes show the service's `detail`. */
const PROBLEMS = {
  forbidden: [null, "Your key may not do this. Sign in with a key that has the scope `admin`."],
  precondition_failed: [null, "This was changed or deleted after you opened it, so your change was not made."],
  speaker_not_found: ["speaker_id", "Nobody is enrolled with this id. Ids are case-sensitive."],
  opted_out: [
    "speaker_id",
    "This person has opted out. With their consent, an administrator can remove the opt-out.",
    ["Show opt-outs", "#opt-outs"],
  ],
  too_many_enrollments: [
    "speaker_id",
    "This speaker has the maximum number of recordings. Delete an old one first.",
    ["Show speakers", "#speakers"],
  ],
  voice_mismatch: [null, "This voice is clearly not the one enrolled with this id, so it was not added."],
  sample_rate_mismatch: [null, "This audio is already enrolled at another sample rate. Delete that recording first."],
  consent_required: ["consent_reference", "This service needs a consent reference for every recording."],
  group_not_found: ["group", "There is no group with this name. Names are case-sensitive."],
  watchlist_not_found: [
    "watchlist",
    "This watchlist does not exist. It may have been deleted.",
    ["Show watchlists", "#watchlists"],
  ],
  unknown_router: ["router", "This router does not exist. It may have been deleted.", ["Show routers", "#routers"]],
  not_enough_speech: [null, `Under a second of speech was found. ${NO_SPEECH_ADVICE}`],
  multiple_speakers: [null, "This recording has more than one voice, so nothing was stored."],
  overloaded: [null, "The service is too busy. Try again shortly."],
  channel_needed: [null, "This file's channels differ, as when each holds one side of a call. Choose one."],
  not_audio: [null, "This file is not audio in any known format. Choose a recording."],
  empty_audio: [null, "This file is empty. Choose another."],
  bad_encoding: [null, "This file's header confuses mu-law with A-law. Export it again, with the right one."],
  sample_rate_needed: [null, "This file has no header, so its sample rate is unknown."],
  body_too_large: [null, "This file is larger than the service accepts. Choose a shorter recording."],
  audio_too_long: [null, "This recording is longer than the service accepts. Choose a shorter one."],
};

/** An error for the user. `field` is a form control or its name, and `link` is `[label, href]`. */
export class ConsoleError extends Error {
  constructor(message, { code, field, link, problem } = {}) {
    super(message);
    Object.assign(this, { code, field, link, problem });
  }
}

/** `problem` is a response body, a stream's `error`, or just `{code}`. */
export function createProblemError(problem) {
  const [invalid] = problem.errors ?? [];
  const [field, message, link] = invalid
    ? [invalid.field, `${invalid.message.replace(/^(Input|String) should/, "This must")}.`]
    : (PROBLEMS[problem.code] ?? [null, problem.detail]);
  return new ConsoleError(message, { code: problem.code, field, link, problem });
}

/** Returns a rejection handler that resolves to `value` for an error with `code`, and rethrows any other. */
export const catchCode = (code, value) => (error) => {
  if (error.code !== code) throw error;
  return value;
};
