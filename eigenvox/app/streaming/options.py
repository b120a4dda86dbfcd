"""Validated options of a stream, from its URL and its first frame."""

from collections.abc import Container, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.identifiers import IDENTIFIER_PATTERN, IDENTIFIER_RULE, restore_plus_signs, validate_new_identifier
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.audio.raw import RAW_FORMATS
from eigenvox.engine.errors import AudioError
from eigenvox.engine.language.routing import parse_candidates
from eigenvox.engine.quality import Condition
from eigenvox.engine.speaker.decision import MAX_COST, Costs

EARLY_STOP_MAX_SECONDS = 60  # default limit on the audio of a stream that may stop early
MIN_MISSPELLING_SIMILARITY = 0.85  # `speaker` misspells `speaker_id`, but `started` does not misspell `start`


def normalize_identifier(value: object) -> object:
    """Convert a string or an integer, such as an account number in JSON, to an identifier. Keep any other `value`."""
    return restore_plus_signs(str(value)) if type(value) in (str, int) else value


Identifier = Annotated[str, Field(pattern=IDENTIFIER_PATTERN), BeforeValidator(normalize_identifier)]
Cost = Annotated[float, Field(ge=1 / MAX_COST, le=MAX_COST)]


class StreamOptions(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    encoding: Literal["pcm16", "mulaw", "alaw"] = "pcm16"
    sample_rate: int | None = None
    condition: Condition | None = None
    call_id: Identifier | None = None
    speaker_id: Identifier | None = None
    prior: float = Field(Costs.prior, gt=0, lt=1)
    cost_miss: Cost = Costs.cost_miss
    cost_false_accept: Cost = Costs.cost_false_accept
    watchlist: Identifier | None = None
    router: Identifier | None = None
    candidates: list[str] | None = None
    language: bool = False  # identify the language among all known languages
    early: bool = True
    frequent_scores: bool = False  # score the tasks for every interim result, even if `early` is false
    prompt: bool = True  # whether the audio can open with a recorded prompt
    exclude: list[str] | None = None
    exclude_group: list[str] | None = None
    speaker_index: int | None = Field(None, ge=0)
    start: float = Field(0, ge=0, le=10**7)  # seconds of audio to discard
    end: float | None = Field(None, gt=0)
    max_seconds: float | None = Field(None, gt=0)  # counts the discarded audio too

    @field_validator("candidates", "exclude", "exclude_group", mode="before")
    @classmethod
    def _wrap_in_list(cls, value: object) -> object:
        return [str(value)] if type(value) in (str, int) else value

    @field_validator("call_id")
    @classmethod
    def _validate_call_id(cls, call_id: str | None) -> str | None:
        return call_id and validate_new_identifier(call_id, "call_id")

    @field_validator("end", "max_seconds")
    @classmethod
    def _validate_end(cls, end: float | None, info: ValidationInfo) -> float | None:
        if end is not None and end <= info.data.get("start", 0):
            raise ValueError("it must be greater than start")
        return end

    @classmethod
    def from_mapping(cls, raw_options: Mapping[str, Any], metadata_names: Container[str] = ()) -> Self:
        """Validate `raw_options`. An unknown name is an error, unless it is in `metadata_names` and no misspelling."""
        for name in raw_options:
            if name not in cls.model_fields and (name not in metadata_names or _is_misspelled_option(name)):
                raise InvalidRequestError(
                    f"{name[:64]!r} is not an option of a stream. It takes: {', '.join(sorted(cls.model_fields))}."
                )
        try:
            return cls.model_validate(raw_options)
        except ValidationError as error:
            field_error = error.errors()[0]
            message = (
                f"Use {IDENTIFIER_RULE}" if field_error["type"] == "string_pattern_mismatch" else field_error["msg"]
            )
            raise InvalidRequestError(f"{field_error['loc'][0]}: {message}") from None

    @property
    def costs(self) -> Costs:
        return Costs(self.prior, self.cost_miss, self.cost_false_accept)

    @property
    def language_codes(self) -> list[str] | None:
        return None if self.candidates is None else parse_candidates(self.candidates)

    @property
    def has_language_task(self) -> bool:
        return self.language or self.router is not None or self.candidates is not None

    @property
    def has_task(self) -> bool:
        return self.has_language_task or self.speaker_id is not None or self.watchlist is not None

    @property
    def may_stop_early(self) -> bool:
        return self.early and self.has_task

    @property
    def waits_for_prompt(self) -> bool:
        """Whether routing could stop early on a prompt. Selecting voices or setting `start` leaves the prompt out."""
        has_hint = self.exclude or self.exclude_group or self.speaker_index is not None or self.start
        return self.early and self.prompt and not has_hint

    def resolve_max_seconds(self, server_max_seconds: float) -> float:
        """Return the stream's limit on audio duration, at most `server_max_seconds`."""
        is_short = self.may_stop_early and not self.watchlist  # a watchlist screens the whole call
        default_seconds = self.start + EARLY_STOP_MAX_SECONDS if is_short else server_max_seconds
        return min(
            self.max_seconds or self.end or default_seconds,
            self.end or server_max_seconds,
            server_max_seconds,
        )

    def resolve_sample_rate(self, limits: AudioLimits) -> int:
        """Return the explicit or the encoding's default sample rate in Hz, checked against `limits`."""
        sample_rate = RAW_FORMATS[self.encoding].sample_rate if self.sample_rate is None else self.sample_rate
        if sample_rate is None:
            raise AudioError("The encoding pcm16 has no default sample rate. Give sample_rate.", "sample_rate_needed")
        limits.check_sample_rate(sample_rate)
        return sample_rate


def list_decision_options() -> list[str]:
    """Return the names of the options that must never be ignored.

    `call_id` is not among them: it changes no decision, and platforms send `callId`, `call_sid` and `caller_id`.
    """
    return [name for name in StreamOptions.model_fields if name != "call_id"]


def _is_misspelled_option(name: str) -> bool:
    """Return whether `name` is similar to an option's name, or has the same letters in another order."""
    letters, *options = ("".join(filter(str.isalnum, word.lower())) for word in (name, *list_decision_options()))
    is_similar = bool(get_close_matches(letters, options, cutoff=MIN_MISSPELLING_SIMILARITY))
    return is_similar or sorted(letters) in map(sorted, options)
