"""What `eigenvox calibrate` recovers on a channel that is absent from the bundle's training data.

    EIGENVOX_CORPUS=DIR python -m benchmarks.accuracy.domain_shift [BUNDLE]

The channel is simulated: motor and fan noise, then NMS ADPCM at 16 kbit/s. The adaptation data is 20 speakers of
`speaker-calibration`, and the table is measured on `speaker-eval-clean`. Calibration loss is Cllr minus minCllr.
"""

import io
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.signal
import soundfile
import soxr

from benchmarks.support.cli import DEFAULT_SPEAKER_STARTER, create_parser
from benchmarks.support.corpus import get_corpus_directory
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.runtime.weights import fetch_bundle_weights
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.trainer.adaptation.speaker import adapt_speaker_bundle
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.evaluation.evaluate import open_temporary_workspace
from eigenvox.trainer.evaluation.extraction import extract_at_durations
from eigenvox.trainer.evaluation.results import format_duration
from eigenvox.trainer.evaluation.scoring import score_trials
from eigenvox.trainer.evaluation.speaker_scores import SpeakerScores
from eigenvox.trainer.evaluation.trials import generate_default_trials, get_speaker_indices

ADAPTATION_SPEAKER_COUNT = 20
SNR_DB = (10, 16)
DURATIONS = (30, 10, 3)
MIN_LOSS_REDUCTION = 0.5  # of the calibration loss, as a fraction, with labeled calls


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle", nargs="?", default=DEFAULT_SPEAKER_STARTER)
    starter = Bundle.load(parser.parse_args().bundle)
    fetch_bundle_weights(starter)
    corpus = get_corpus_directory()

    with TemporaryDirectory() as temp_directory:
        calls, evaluation_calls = (
            write_shifted_copies(Path(temp_directory, name), read_manifest(corpus / f"{name}.csv", "speaker"), seed)
            for seed, name in enumerate(("speaker-calibration", "speaker-eval-clean"), 1)
        )
        speakers = np.random.default_rng(0).permutation(sorted({call.speaker for call in calls})).tolist()
        adaptation_speakers, held_out_speakers = (
            speakers[:ADAPTATION_SPEAKER_COUNT],
            speakers[ADAPTATION_SPEAKER_COUNT:],
        )
        adapted = adapt_bundles(starter, [call for call in calls if call.speaker in adaptation_speakers])
        results = evaluate_bundles({"As shipped": starter, **adapted}, evaluation_calls)

        held_out_calls = [call for call in calls if call.speaker in held_out_speakers]
        enrollments, tests = held_out_calls[::2], held_out_calls[1::2]
        adaptation_calls = [call for call in calls if call.speaker in adaptation_speakers[len(held_out_speakers) :]]
        llrs_without, llrs_with = (
            compute_mean_target_llrs(bundles, enrollments, tests)
            for bundles in (adapted, adapt_bundles(starter, adaptation_calls + enrollments))
        )

    print(f"| `{starter.header.name}` | Test | EER % | Cllr | Calibration loss | Not accepted % | False accepts % |")
    print("|---|---|---|---|---|---|---|")
    for name, by_duration in results.items():
        for seconds, metrics in zip(DURATIONS, by_duration, strict=True):
            errors = f"{metrics['eer']:.1f} | {metrics['cllr']:.3f} | {metrics['cllr'] - metrics['min_cllr']:.3f}"
            rates = f"{metrics['not_accepted']:.0f} | {metrics['false_accepts']:.2f}"
            print(f"| {name if seconds == DURATIONS[0] else ''} | {format_duration(seconds)} | {errors} | {rates} |")
    print(f"\nMean LLR, {len(held_out_speakers)} targets, without and with their enrollments in the adaptation set:")
    for name in adapted:
        print(f"{name}: {llrs_without[name]:.2f}, {llrs_with[name]:.2f}")
    before, _, after = (sum(metrics["cllr"] - metrics["min_cllr"] for metrics in rows) for rows in results.values())
    print(f"\nLabeled calls remove {1 - after / before:.0%} of the calibration loss, over the three durations.")
    if 1 - after / before < MIN_LOSS_REDUCTION:
        sys.exit(f"That is under the {MIN_LOSS_REDUCTION:.0%} required.")


def adapt_bundles(starter: Bundle, calls: Sequence[Recording]) -> dict[str, Bundle]:
    datasets = {"Unlabeled calls": [replace(call, speaker="") for call in calls], "Labeled calls": calls}
    with open_temporary_workspace(calls, workers=1) as workspace:
        return {
            name: adapt_speaker_bundle(starter, adaptation_calls, workspace)[0]
            for name, adaptation_calls in datasets.items()
        }


def compute_mean_target_llrs(
    bundles: dict[str, Bundle], enrollments: Sequence[Recording], tests: Sequence[Recording]
) -> dict[str, float]:
    systems = {name: SpeakerSystem.load(bundle) for name, bundle in bundles.items()}
    extractor = next(iter(systems.values())).extractor
    enrolled, tested = (
        [extractor.extract_from_audio(decode_audio(call.path)) for call in recordings]
        for recordings in (enrollments, tests)
    )
    is_target = np.array([[enrollment.speaker == test.speaker for test in tests] for enrollment in enrollments])
    return {
        name: system.compute_llr(
            system.enroll([[voiceprint] for voiceprint in enrolled]), system.prepare_tests(tested)
        )[is_target].mean()
        for name, system in systems.items()
    }


def evaluate_bundles(bundles: dict[str, Bundle], recordings: Sequence[Recording]) -> dict[str, list[dict[str, float]]]:
    """Return each bundle's metrics at each of `DURATIONS`. All score the first bundle's voiceprints."""
    trials, speakers = generate_default_trials(recordings), get_speaker_indices(recordings)
    with open_temporary_workspace(recordings, workers=1) as workspace:
        tests = extract_at_durations(workspace, next(iter(bundles.values())), recordings, DURATIONS)
        return {
            name: [
                SpeakerScores(trials, llrs, speakers).compute_summary(bootstrap_count=0).figures
                for llrs in score_trials(SpeakerSystem.load(bundle), trials, tests[0], tests)
            ]
            for name, bundle in bundles.items()
        }


def write_shifted_copies(directory: Path, recordings: Sequence[Recording], seed: int) -> list[Recording]:
    directory.mkdir()
    rng = np.random.default_rng(seed)
    copies = [replace(recording, path=directory / f"{index}.wav") for index, recording in enumerate(recordings)]
    for recording, copy in zip(recordings, copies, strict=True):
        audio = decode_audio(recording.path)
        samples = apply_out_of_domain_channel(
            soxr.resample(audio.read_samples(), audio.sample_rate, TELEPHONE_SAMPLE_RATE), rng
        )
        soundfile.write(copy.path, samples, TELEPHONE_SAMPLE_RATE, "PCM_16")
    return copies


def apply_out_of_domain_channel(speech: Floats, rng: np.random.Generator) -> Floats:
    """Add a 147 Hz sawtooth and amplitude-modulated noise with a 1.4 kHz resonance, then apply the codec."""
    seconds = np.arange(len(speech)) / TELEPHONE_SAMPLE_RATE
    motor = scipy.signal.sawtooth(2 * np.pi * rng.normal(147, 2) * seconds)
    fan = scipy.signal.lfilter(*scipy.signal.iirpeak(1400, 2, TELEPHONE_SAMPLE_RATE), rng.standard_normal(len(speech)))
    noise = motor / motor.std() + fan / fan.std() * (1 + 0.3 * np.sin(2 * np.pi * 11 * seconds))
    mixed = speech / speech.std() + noise / noise.std() * 10 ** (-rng.uniform(*SNR_DB) / 20)
    encoded = io.BytesIO()
    soundfile.write(encoded, 0.7 * mixed / np.abs(mixed).max(), TELEPHONE_SAMPLE_RATE, "NMS_ADPCM_16", format="WAV")
    return np.asarray(soundfile.read(io.BytesIO(encoded.getvalue()), dtype="float32")[0])


if __name__ == "__main__":
    main()
