"""Samples in-domain calls, validates their speaker count, and extracts their voiceprints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.errors import DataError
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.trainer.adaptation.voices import select_single_voices
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import Shard, Utterance, read_shards
from eigenvox.trainer.workspace import Workspace

MAX_SECONDS = 120
SHORT_ENROLLMENT_SECONDS = 6
TEST_SECONDS = (None, 10, 3)  # of speech; None is the whole call
MIN_SPEAKERS = 12
MAX_CALLS = 600
MAX_CALLS_PER_SPEAKER = 8


@dataclass(frozen=True, eq=False)
class Call:
    recording: Recording
    voiceprint: Voiceprint  # of the whole call
    enrollments: tuple[Voiceprint, ...] = ()  # whole, then short
    tests: tuple[Voiceprint, ...] = ()  # for each of TEST_SECONDS
    halves: tuple[Voiceprint, ...] = ()  # instead of `enrollments` and `tests`, for an unlabeled call


def extract_calls(workspace: Workspace, diarizer: Diarizer, recordings: Sequence[Recording]) -> list[Call]:
    """Return the voiceprints of at most `MAX_CALLS` of `recordings`."""
    system = diarizer.system
    is_labeled = bool(recordings[0].speaker)
    if is_labeled:
        require_enough_speakers(recordings)
    recordings = select_single_voices(diarizer, _sample_recordings(recordings), workspace.console)
    shards = read_shards(workspace, recordings, system.extractor.preprocessing, system.extractor.uses_wideband)
    entries = workspace.map("Voiceprints", extract_shard_calls, shards, system.extractor, is_labeled)
    calls = [call for entry in entries for call in entry.load()]
    if is_labeled:
        require_enough_speakers([call.recording for call in calls])
    return calls


def extract_shard_calls(shard: Shard, extractor: Extractor, is_labeled: bool) -> list[Call]:
    return [_extract_call(utterance.crop(MAX_SECONDS), extractor, is_labeled) for utterance in shard.iter_utterances()]


def _extract_call(utterance: Utterance, extractor: Extractor, is_labeled: bool) -> Call:
    def extract(segment: Utterance) -> Voiceprint:
        return segment.extract_voiceprint(extractor)

    whole = extract(utterance)
    if is_labeled:
        tests = tuple(extract(utterance.crop(seconds)) if seconds else whole for seconds in TEST_SECONDS)
        return Call(utterance.recording, whole, (whole, extract(utterance.crop(SHORT_ENROLLMENT_SECONDS))), tests)
    first_half = utterance.crop(whole.seconds / 2)
    second_half = utterance.slice_samples(len(first_half.speech), len(utterance.speech))
    return Call(utterance.recording, whole, halves=(extract(first_half), extract(second_half)))


def require_enough_speakers(recordings: Sequence[Recording]) -> None:
    counts = Counter(recording.speaker for recording in recordings)
    if (speaker_count := sum(count > 1 for count in counts.values())) < MIN_SPEAKERS:
        raise DataError(
            f"Calibration needs {MIN_SPEAKERS} speakers with two different calls each, and 20 are recommended. "
            f"The data has {speaker_count}. With one call from each of many speakers, use --unlabelled."
        )


def _sample_recordings(recordings: Sequence[Recording]) -> list[Recording]:
    """Prefer speakers with several calls, because only they give target trials."""
    by_speaker: dict[object, list[Recording]] = {}
    for row in np.random.default_rng(0).permutation(len(recordings)).tolist():
        by_speaker.setdefault(recordings[row].speaker or row, []).append(recordings[row])
    groups = sorted(by_speaker.values(), key=lambda group: len(group) < 2)
    return [recording for group in groups for recording in group[:MAX_CALLS_PER_SPEAKER]][:MAX_CALLS]
