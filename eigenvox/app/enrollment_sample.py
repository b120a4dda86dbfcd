"""A voiceprint to enroll, with a digest that identifies its recording. It has at most one voice."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from eigenvox.app.errors import ConflictError
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import Audio
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.quality import Condition
from eigenvox.engine.speaker.diarization_results import require_one_voice

DURATION_TOLERANCE_SECONDS = 0.1  # the speech durations of two extractions from one recording differ by less


@dataclass(frozen=True)
class EnrollmentSample:
    voiceprint: Voiceprint
    audio_digest: str  # of the decoded samples, so it is independent of the container and the extractor
    is_live: bool = False  # a live call, whose digest stays the same as its speech accumulates

    def __post_init__(self) -> None:
        require_one_voice(self.voiceprint)

    @classmethod
    def from_audio(
        cls, extractor: Extractor, audio: Audio, condition: Condition | None = None, blocks: list[Floats] | None = None
    ) -> Self:
        """The arguments are those of `extract_with_digest`."""
        return cls(*extract_with_digest(extractor, audio, condition, blocks))

    def is_longer_than(self, seconds: float) -> bool:
        """Return whether this is a live call that now has more than `seconds` of speech."""
        return self.is_live and self.voiceprint.seconds > seconds + DURATION_TOLERANCE_SECONDS

    def require_same_duration(self, enrollment_id: str, seconds: float) -> None:
        """Raise ConflictError unless the speech duration matches the `seconds` stored for `enrollment_id`.

        The digest excludes the sample rate, so this distinguishes a retry from the same samples at another rate.
        """
        is_same = math.isclose(self.voiceprint.seconds, seconds, rel_tol=0.02, abs_tol=DURATION_TOLERANCE_SECONDS)
        if not (self.is_live or is_same):
            raise ConflictError(
                f"These samples are enrolled as {enrollment_id} with {seconds:.1f} s of speech, and now contain "
                f"{self.voiceprint.seconds:.1f} s. Check sample_rate; if it was wrong before, delete that enrollment.",
                "sample_rate_mismatch",
            )


def extract_with_digest(
    extractor: Extractor, audio: Audio, condition: Condition | None, blocks: list[Floats] | None
) -> tuple[Voiceprint, str]:
    """Extract a voiceprint from `audio`, and hash its samples in the same pass.

    `condition` overrides the detected condition. `blocks` replaces `audio.blocks` if those have been read already.
    """
    digest = hashlib.sha256()

    def iter_hashed_blocks() -> Iterator[Floats]:
        for block in blocks or audio.blocks:
            digest.update(block.tobytes())
            yield block

    voiceprint = extractor.extract_from_audio(audio, iter_hashed_blocks()).with_condition(condition)
    digest.update(bytes(voice.index for voice in voiceprint.voices if voice.index))  # another voice is no duplicate
    return voiceprint, digest.hexdigest()
