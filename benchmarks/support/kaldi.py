"""Kaldi's i-vector system, as a baseline for other benchmarks.

It has the settings of Kaldi's telephone recipes, and aligns frames with the diagonal UBM, which is Kaldi's fastest
path. Install it with `micromamba create -y -p DIR -c conda-forge 'kaldi=*=cpu*'` and put DIR/bin on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Self

import numpy as np
import soundfile
from platformdirs import user_cache_path

from eigenvox.engine.arrays import Floats

SAMPLE_RATE = 8000
SINGLE_THREAD_ENV = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def is_installed() -> bool:
    return shutil.which("ivector-extract") is not None


@dataclass(frozen=True)
class KaldiSystem:
    """A trained UBM and i-vector extractor. Every `wavs` is a list of 8 kHz 16-bit WAV files."""

    directory: Path

    @classmethod
    def train(
        cls, wavs: Sequence[Path], directory: Path, gaussian_count: int = 512, rank: int = 200, iteration_count: int = 5
    ) -> Self:
        directory.mkdir(parents=True, exist_ok=True)
        system = cls(directory.resolve())
        with _extract_features(wavs) as temp_directory:
            system._train_ubm(temp_directory, gaussian_count, iteration_count)
            system._train_extractor(temp_directory, rank, iteration_count)
        return system

    @classmethod
    def get_timing_system(cls, wavs: Sequence[Path], gaussian_count: int = 512, rank: int = 200) -> Self:
        """Return a cached system, trained for one iteration on `wavs`. Only its dimensions affect its speed."""
        directory = user_cache_path("eigenvox") / "benchmarks" / f"kaldi-{gaussian_count}-{rank}"
        return (
            cls(directory)
            if (directory / "extractor").exists()
            else cls.train(wavs, directory, gaussian_count, rank, 1)
        )

    def extract(self, wavs: Sequence[Path]) -> Floats:
        """Return i-vectors [files, rank]. A file in which Kaldi finds no speech gets zeros."""
        with _extract_features(wavs) as temp_directory:
            self._align(temp_directory)
            _run_program(
                temp_directory,
                "ivector-extract",
                self.directory / "extractor",
                "ark,s,cs:speech",
                "ark,s,cs:post",
                "ark,t:out",
            )
            lines = [line.split() for line in (temp_directory / "out").read_text().splitlines()]
        vectors = np.zeros((len(wavs), len(lines[0]) - 3))
        for key, _, *values, _ in lines:
            vectors[int(key)] = values
        return vectors

    def measure_seconds_per_file(self, wavs: Sequence[Path], round_count: int = 3) -> float:
        """Return the CPU time from WAV to i-vector in a batch, less start-up and model loading."""

        def measure_batch(files: Sequence[Path]) -> float:
            start = get_children_cpu_seconds()
            self.extract(files)
            return get_children_cpu_seconds() - start

        return median(measure_batch([wavs[0], *wavs]) - measure_batch(wavs[:1]) for _ in range(round_count)) / len(wavs)

    def _train_ubm(self, temp_directory: Path, gaussian_count: int, iteration_count: int) -> None:
        ubm, frames = self.directory / "ubm", "ark,s,cs:frames"
        _run_program(temp_directory, "subsample-feats --n=5 ark:speech ark:frames")
        sizes = f"--num-gauss={gaussian_count} --num-gauss-init={gaussian_count // 2} --num-iters={4 * iteration_count}"
        _run_program(temp_directory, f"gmm-global-init-from-feats {sizes} --num-frames=400000", frames, ubm)
        for _ in range(iteration_count - 1):
            _run_program(temp_directory, "gmm-global-acc-stats", ubm, frames, "sums")
            _run_program(temp_directory, "gmm-global-est --remove-low-count-gaussians=false", ubm, "sums", ubm)

    def _train_extractor(self, temp_directory: Path, rank: int, iteration_count: int) -> None:
        self._align(temp_directory)
        _run_program(temp_directory, "gmm-global-to-fgmm", self.directory / "ubm", "full")
        _run_program(temp_directory, f"ivector-extractor-init --ivector-dim={rank} --use-weights=false full extractor")
        for _ in range(iteration_count):
            _run_program(
                temp_directory,
                "ivector-extractor-acc-stats --num-threads=0 extractor ark,s,cs:speech ark,s,cs:post sums",
            )
            _run_program(temp_directory, "ivector-extractor-est extractor sums extractor")
        shutil.move(temp_directory / "extractor", self.directory / "extractor")

    def _align(self, temp_directory: Path) -> None:
        _run_program(
            temp_directory,
            "gmm-global-get-post --n=20 --min-post=0.025",
            self.directory / "ubm",
            "ark,s,cs:speech",
            "ark:post",
        )


def write_wav(path: Path, samples: Floats) -> Path:
    """Save 8 kHz samples in the form that Kaldi reads."""
    soundfile.write(path, samples.clip(-1, 1), SAMPLE_RATE, "PCM_16")
    return path


def get_children_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


@contextmanager
def _extract_features(wavs: Sequence[Path]) -> Iterator[Path]:
    """Yield a temporary directory whose archive `speech` holds the normalized MFCCs and deltas of speech frames."""
    if not is_installed():
        sys.exit(f"Kaldi's programs are not on PATH.\n\n{__doc__}")
    with tempfile.TemporaryDirectory() as path:
        temp_directory = Path(path)
        (temp_directory / "wavs").write_text("".join(f"{index:08} {wav.resolve()}\n" for index, wav in enumerate(wavs)))
        bands = f"--sample-frequency={SAMPLE_RATE} --low-freq=20 --high-freq=3700"
        _run_program(temp_directory, f"compute-mfcc-feats {bands} --frame-length=25 --num-ceps=20 scp:wavs ark:mfcc")
        _run_program(
            temp_directory, "compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:mfcc ark:vad"
        )
        deltas = "add-deltas --delta-window=3 --delta-order=2 ark:mfcc ark:-"
        cmvn = "apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:-"
        _run_program(temp_directory, "select-voiced-frames", f"ark:{deltas} | {cmvn} |", "ark,s,cs:vad", "ark:speech")
        yield temp_directory


def _run_program(temp_directory: Path, command: str, *arguments: str | Path) -> None:
    argv = [*command.split(), *arguments]
    result = subprocess.run(
        argv, cwd=temp_directory, env=os.environ | SINGLE_THREAD_ENV, capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(f"{argv[0]} failed:\n{result.stderr[-2000:]}")
