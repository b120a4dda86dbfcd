"""Enrollment and verification on two-party calls that are mixed to one channel, after a shared prompt.

    python -m benchmarks.accuracy.mono_calls BUNDLE CALLS.csv PROMPTS.csv

CALLS.csv has two rows for each call: the caller's channel, then the agent's. The prompt is the first 5 s of the first
recording in PROMPTS.csv. `exclude` leaves out the prompt, and the agent as enrolled from two other calls. Rates are in
percent, at the default threshold with no margin. A rejected enrollment or an empty test counts as not accepted.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eigenvox.engine.arrays import Floats, Mask
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import resample
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.selection import VoiceSelection
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.loading import load_speaker_system
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import compute_any_voice_llrs, prepare_voice_tests
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording

SAMPLE_RATE = 8000
PROMPT_SECONDS = 5
MIN_ENROLLMENT_SECONDS = 5
ROWS = (("channel", "channel"), ("channel", "no_hint"), ("no_hint", "no_hint"), ("exclude", "exclude"))


def read_samples(recording: Recording) -> Floats:
    audio = decode_audio(recording.path, recording.decode_options)
    return resample(audio.read_samples(), audio.sample_rate, SAMPLE_RATE)


def is_stored(voiceprint: Voiceprint) -> bool:
    return voiceprint.has_enough_speech and len(voiceprint.voices) == 1


def extract_conditions(system: SpeakerSystem, sides: list[Recording], prompt: Floats) -> dict[str, list[Voiceprint]]:
    """Return each call's voiceprint in each condition."""

    def extract(samples: Floats) -> Voiceprint:
        return Diarizer(system).extract([samples], SAMPLE_RATE)

    waveforms = list(map(read_samples, sides))
    channels = list(map(extract, waveforms))
    mixes = [(caller + agent).clip(-1, 1) for caller, agent in zip(waveforms[::2], waveforms[1::2], strict=True)]
    prompted = [extract(np.r_[prompt[: PROMPT_SECONDS * SAMPLE_RATE], mix]) for mix in mixes]
    prompt_model, selected = system.enroll([[extract(prompt)]]), []
    for agent, voiceprint in zip(sides[1::2], prompted, strict=True):
        rows = [row for row, side in enumerate(sides) if side.speaker == agent.speaker and side.path != agent.path]
        enrollments = [channels[row] for row in rows[:2] if is_stored(channels[row])]
        excluded = {"prompt": prompt_model} | ({"agent": system.enroll([enrollments])} if enrollments else {})
        selected.append(VoiceSelection(excluded).select_voices(system, voiceprint))
    return {"channel": channels[::2], "no_hint": prompted, "no_prompt": list(map(extract, mixes)), "exclude": selected}


def find_accepts(system: SpeakerSystem, enrollments: Sequence[Voiceprint], tests: Sequence[Voiceprint]) -> Mask:
    """Return whether each trial is accepted: [enrollments, tests]."""
    accepts = np.zeros((len(enrollments), len(tests)), bool)
    if rows := [row for row, one in enumerate(enrollments) if is_stored(one) and one.seconds >= MIN_ENROLLMENT_SECONDS]:
        models = system.enroll([[enrollments[row]] for row in rows])
        for column, test in enumerate(tests):
            if test.has_enough_speech:
                llrs = compute_any_voice_llrs(system, models, prepare_voice_tests(system, test))
                accepts[rows, column] = llrs >= Costs().threshold
    return accepts


def print_figures(system: SpeakerSystem, sides: list[Recording], voiceprints: dict[str, list[Voiceprint]]) -> None:
    def compare_labels(recordings: list[Recording], label: str) -> Mask:
        values = np.array([getattr(recording, label) for recording in recordings])
        return np.asarray(values[:, None] == values)

    for condition, calls in voiceprints.items():
        print(f"{condition:<16} enrollments stored {100 * np.mean(list(map(is_stored, calls))):5.1f}")
    is_same_caller = compare_labels(sides[::2], "speaker")
    is_target = is_same_caller & ~compare_labels(sides[::2], "session")
    is_same_agent_impostor = ~is_same_caller & compare_labels(sides[1::2], "speaker")
    for enrollment, test in ROWS:
        accepts = 100 * find_accepts(system, voiceprints[enrollment], voiceprints[test])
        print(
            f"{enrollment + '/' + test:<16} not accepted {100 - accepts[is_target].mean():5.1f}, "
            f"false accepts with the same agent {accepts[is_same_agent_impostor].mean():5.1f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle")
    parser.add_argument("calls", type=Path)
    parser.add_argument("prompts", type=Path)
    arguments = parser.parse_args()
    system, sides = load_speaker_system(Bundle.load(arguments.bundle)), read_manifest(arguments.calls, "speaker")
    prompt = read_samples(read_manifest(arguments.prompts, None)[0])
    print_figures(system, sides, extract_conditions(system, sides, prompt))


if __name__ == "__main__":
    main()
