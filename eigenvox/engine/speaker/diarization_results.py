"""The result of diarization, and the error that lists the voices of a recording that must have one."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, Field

from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors.voiceprint import Voice, Voiceprint

MAX_TURNS_IN_MESSAGE = 3


class DiarizedSpeaker(BaseModel):
    index: int = Field(description="From 0, in order of first turn. `speaker_index` takes it.")
    speech_seconds: float
    speaker_id: str | None = Field(description="The enrolled or excluded speaker with this voice, if one is found.")
    excluded: bool = Field(description="Whether `exclude` or `exclude_group` leaves this voice out of other requests.")


class SpeakerTurn(BaseModel):
    start: float = Field(description="In seconds from the beginning of the file.")
    end: float
    index: int


class DiarizationResult(BaseModel):
    speakers: list[DiarizedSpeaker]
    turns: list[SpeakerTurn] = Field(description="In time order. Overlapping speech goes to one speaker.")

    @classmethod
    def from_voices(cls, voices: Sequence[Voice], excluded_names: Sequence[str | None] | None = None) -> Self:
        """`excluded_names` has the name of the excluded speaker that each of `voices` matches, or None."""
        speakers = [
            DiarizedSpeaker(
                index=voice.index,
                speech_seconds=round(voice.voiceprint.seconds, 2),
                speaker_id=name,
                excluded=name is not None,
            )
            for voice, name in zip(voices, excluded_names or [None] * len(voices), strict=True)
        ]
        turns = sorted((turn, voice.index) for voice in voices for turn in voice.turns)
        return cls(
            speakers=speakers,
            turns=[SpeakerTurn(start=round(start, 2), end=round(end, 2), index=index) for (start, end), index in turns],
        )

    def to_rttm(self, recording_id: str) -> str:
        """Return one RTTM line for each turn. Whitespace in `recording_id` and in names becomes underscores."""
        names = {speaker.index: speaker.speaker_id or f"speaker_{speaker.index}" for speaker in self.speakers}
        return "".join(
            f"SPEAKER {'_'.join(recording_id.split())} 1 {turn.start:.2f} {turn.end - turn.start:.2f} <NA> <NA> "
            f"{'_'.join(names[turn.index].split())} <NA> <NA>\n"
            for turn in self.turns
        )


class MultipleSpeakersError(AudioError):
    """A recording to enroll has several voices, which `diarization` lists."""

    code = "multiple_speakers"
    diarization: DiarizationResult


def require_one_voice(voiceprint: Voiceprint, subject: str = "The recording") -> None:
    """Raise MultipleSpeakersError if `voiceprint` has several voices. The message starts with `subject`."""
    if len(voiceprint.voices) > 1:
        error = MultipleSpeakersError(
            f"{subject} has {len(voiceprint.voices)} voices: {'; '.join(map(_describe_voice, voiceprint.voices))}. "
            "Select one with speaker_index, leave out agents and prompts with exclude, or set start and end."
        )
        error.diarization = DiarizationResult.from_voices(voiceprint.voices)
        raise error


def _describe_voice(voice: Voice) -> str:
    turns = ", ".join(f"{start:.1f}-{end:.1f}" for start, end in voice.turns[:MAX_TURNS_IN_MESSAGE])
    suffix = " and later" if len(voice.turns) > MAX_TURNS_IN_MESSAGE else ""
    return f"index {voice.index} speaks for {voice.voiceprint.seconds:.1f} s, at {turns} s{suffix}"
