"""The cost of training: against Kaldi, and at ten times the corpus.

    EIGENVOX_CORPUS=DIR python -m benchmarks.latency.training {kaldi,scale} DIRECTORY

`kaldi` trains the features, the UBM and T at 512 Gaussians and rank 200 in both systems, and prints their CPU times and
EERs. `scale` runs `eigenvox train` on 1 and on 10 copies of the corpus. DIRECTORY caches the prepared 8 kHz audio: 1 GB
for `kaldi`, and 10 GB for `scale`, which needs twice that while it runs.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import psutil
import soxr

from benchmarks.support.cli import create_parser, print_table
from benchmarks.support.corpus import get_corpus_directory, read_phone_calls
from benchmarks.support.kaldi import SAMPLE_RATE, KaldiSystem, get_children_cpu_seconds, write_wav
from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.backend.metrics import compute_eer
from eigenvox.engine.backend.plda import Plda
from eigenvox.engine.extractors.online_extractor import PreprocessingOptions
from eigenvox.engine.speaker.scorers import compute_embeddings
from eigenvox.trainer.augmentation.recipe import AugmentationRecipe
from eigenvox.trainer.data.manifest import read_manifest
from eigenvox.trainer.data.recording import Recording
from eigenvox.trainer.data.shards import prepare_shards, read_shards
from eigenvox.trainer.gmm.em import train_subspace
from eigenvox.trainer.speaker.components import train_extractor
from eigenvox.trainer.speaker.examples import extract_examples, load_voiceprints
from eigenvox.trainer.speaker.scatter import Scatter, train_plda, train_projection
from eigenvox.trainer.speaker.scorers import load_gmm_stats
from eigenvox.trainer.train import RECIPE_DIRECTORY, read_recipe
from eigenvox.trainer.workspace import open_workspace
from tests.support.recipes import override_recipe

GAUSSIAN_COUNT, RANK, ITERATION_COUNT, LDA_DIMENSION = 512, 200, 5, 150
AUGMENTED_FRACTION = 0.7
TEST_SECONDS = (30, 10, 3)


def prepare_manifest(directory: Path, copy_count: int) -> Path:
    """Return a manifest of WAV files, 70% with a simulated channel. Each copy has its own speed and speaker ids."""
    manifest = directory / f"{copy_count}.csv"
    if manifest.exists():
        return manifest
    rows = [("path", "speaker", "session", "gender", "language", "corpus")]
    rng = np.random.default_rng(0)
    with open_workspace(directory / "cache") as workspace:
        recordings = read_manifest(get_corpus_directory() / "train.csv", "speaker")
        shards = prepare_shards(
            workspace, recordings, PreprocessingOptions(), AugmentationRecipe(augmented_copy_count=1), seed=0
        )
    for shard in shards:
        clean, augmented = (audio_copy.audio.load() for audio_copy in shard.copies)
        for recording, row in zip(shard.recordings, shard.rows, strict=True):
            samples = (augmented if rng.random() < AUGMENTED_FRACTION else clean)[row].get_samples(SAMPLE_RATE) / 2
            for copy in range(copy_count):
                speed = 1 + 0.03 * ((copy + 1) // 2) * (-1) ** copy
                path = directory / f"{copy}-{recording.path.stem}.wav"
                write_wav(path, soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE, "LQ") if copy else samples)
                speaker = recording.speaker and f"{recording.speaker}/{copy}"
                rows.append(
                    (path.name, speaker, recording.session, recording.gender, recording.language, recording.corpus)
                )
    with manifest.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return manifest


def compare_with_kaldi(directory: Path) -> None:
    """Both sets of i-vectors get the same back end, so that the EERs compare the features, the UBM and T alone."""
    training = read_manifest(prepare_manifest(directory, 1), "speaker")
    calls = read_manifest(get_corpus_directory() / "speaker-eval-phone.csv", "speaker")
    audio = read_phone_calls(len(calls))
    tests = [
        [
            write_wav(directory / f"test-{seconds}-{index}.wav", call[: seconds * SAMPLE_RATE])
            for index, call in enumerate(audio)
        ]
        for seconds in TEST_SECONDS
    ]
    rows = [("System", "CPU time", *(f"EER at {seconds} s" for seconds in TEST_SECONDS))]
    for name, system in (("eigenvox", train_eigenvox_ivectors), ("Kaldi", train_kaldi_ivectors)):
        with tempfile.TemporaryDirectory(dir=directory) as temp_directory:
            seconds, vectors, speakers, test_vectors = system(training, tests, Path(temp_directory))
        rows.append((name, f"{seconds:.0f} s", *compute_eers(vectors, speakers, test_vectors, calls)))
        print(*rows[-1], file=sys.stderr)
    print_table(rows)


def train_eigenvox_ivectors(training: Sequence[Recording], tests: list[list[Path]], temp_directory: Path):
    recipe = override_recipe(
        read_recipe("speaker-fast"), {"extractor.gmm.gaussians": GAUSSIAN_COUNT, "examples.crops": 0}
    )
    # Kaldi's recipe runs 20 iterations of the UBM as it grows and 4 at full size, on 400,000 frames and more.
    recipe = override_recipe(recipe, {"extractor.gmm.iterations": ITERATION_COUNT, "extractor.gmm.frames": 1_000_000})
    with open_workspace(temp_directory, workers=1, quiet=True) as workspace:
        start = time.process_time()
        shards = read_shards(workspace, training, recipe.extractor.preprocessing)
        extractor = train_extractor(workspace, shards, recipe)
        examples = workspace.map("", extract_examples, shards, extractor, recipe.examples, 0)
        shape = (RANK, *extractor.ubm.means.shape)
        subspace = train_subspace(workspace, "", examples, load_gmm_stats, shape, ITERATION_COUNT, 0)
        seconds = time.process_time() - start
    vectors = np.concatenate(
        [compute_embeddings(load_voiceprints(shard.load()), "ivector", subspace) for shard in examples]
    )
    speakers = [example.recording.speaker for shard in examples for example in shard.load()]
    test_voiceprints = [[extractor.extract_from_audio(decode_audio(wav)) for wav in wavs] for wavs in tests]
    for voiceprint in chain.from_iterable(test_voiceprints):
        if not voiceprint.stats.sums:  # no speech
            voiceprint.stats.sums.update(occupancy=np.zeros(GAUSSIAN_COUNT), first=np.zeros(shape[1:]))
    return (
        seconds,
        vectors,
        speakers,
        [compute_embeddings(voiceprints, "ivector", subspace) for voiceprints in test_voiceprints],
    )


def train_kaldi_ivectors(training: Sequence[Recording], tests: list[list[Path]], temp_directory: Path):
    wavs = [recording.path for recording in training]
    start = get_children_cpu_seconds()
    kaldi = KaldiSystem.train(wavs, temp_directory, GAUSSIAN_COUNT, RANK, ITERATION_COUNT)
    seconds = get_children_cpu_seconds() - start
    return (
        seconds,
        kaldi.extract(wavs),
        [recording.speaker for recording in training],
        [kaldi.extract(wavs) for wavs in tests],
    )


def compute_eers(vectors: Floats, speakers: list[str], tests: list[Floats], calls: Sequence[Recording]) -> list[str]:
    names, labels, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    is_multi_recording = (counts[labels] > 1) & (names[labels] != "")
    vectors, labels = length_normalize(vectors[is_multi_recording]), labels[is_multi_recording]
    projection = train_projection(Scatter.from_vectors(vectors, labels), LDA_DIMENSION, wccn=True)
    plda = train_plda(Scatter.from_vectors(projection(vectors), labels))
    test_vectors = [plda.transform_vectors(projection(length_normalize(test))) for test in tests]
    is_same = {
        label: np.equal.outer(*2 * [np.array([getattr(call, label) for call in calls])])
        for label in ("speaker", "session", "gender")
    }
    targets, impostors = is_same["speaker"] & ~is_same["session"], ~is_same["speaker"] & is_same["gender"]
    scores = [test_vectors[0] @ Plda.swap_bias_columns(transformed).T for transformed in test_vectors]
    return [f"{100 * compute_eer(matrix[targets], matrix[impostors]):.1f}%" for matrix in scores]


def measure_scaling(directory: Path) -> None:
    """`speaker-fast` without its augmentation. Memory is summed over all three processes."""
    recipe = directory / "recipe.toml"
    shipped = (RECIPE_DIRECTORY / "speaker-fast.toml").read_text(encoding="utf-8").split("\n\n")
    sections = ["[augmentation]\nlines = 0" if part.startswith("[augmentation]") else part for part in shipped]
    recipe.write_text("\n\n".join(sections), encoding="utf-8")
    rows = [("Audio", "Wall time", "CPU time", "Peak memory")]
    for copy_count in (1, 10):
        manifest = prepare_manifest(directory, copy_count)
        hours = sum(recording.path.stat().st_size for recording in read_manifest(manifest, None)) / (
            2 * SAMPLE_RATE * 3600
        )
        with tempfile.TemporaryDirectory(dir=directory) as cache:
            options = ["--recipe", recipe, "--out", Path(cache, "bundle"), "--cache-dir", cache, "--workers", "2"]
            cpu, start = get_children_cpu_seconds(), time.perf_counter()
            peak_bytes = measure_peak_memory([sys.executable, "-m", "eigenvox", "train", manifest, *options])
            wall, cpu = time.perf_counter() - start, get_children_cpu_seconds() - cpu
        rows.append((f"{hours:.0f} h", f"{wall:.0f} s", f"{cpu:.0f} s", f"{peak_bytes / 1e9:.2f} GB"))
        print(*rows[-1], file=sys.stderr)
    print_table(rows)


def measure_peak_memory(command: list[str | Path]) -> int:
    peak_bytes = 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a worker exited after it was listed
                peak_bytes = max(
                    peak_bytes, sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
                )
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak_bytes


def main() -> None:
    modes = {"kaldi": compare_with_kaldi, "scale": measure_scaling}
    parser = create_parser(__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    modes[arguments.mode](arguments.directory.resolve())


if __name__ == "__main__":
    main()
