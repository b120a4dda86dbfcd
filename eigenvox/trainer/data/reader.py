"""Reads the samples of manifest rows, which may be segments of longer files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.audio.segment import slice_blocks
from eigenvox.engine.diarization.voice_filter import mute_outside_turns
from eigenvox.engine.vad.crosstalk import suppress_crosstalk
from eigenvox.engine.vad.offline import OfflineVadOptions
from eigenvox.trainer.data.recording import Recording


class RecordingReader:
    """Caches the last segmented file, since the segments of a file are usually consecutive.

    Crosstalk is suppressed if `offline_vad` enables that.
    """

    def __init__(self, offline_vad: OfflineVadOptions | None) -> None:
        self._offline_vad = offline_vad
        self._cached_file: dict[tuple[Path, DecodeOptions], tuple[Floats, int]] = {}

    def read(self, recording: Recording) -> tuple[Iterator[Floats], int]:
        """Return the mono blocks of `recording` and their sample rate in Hz. Raises AudioError."""
        blocks, sample_rate = self._read_segment(recording)
        if recording.turns is not None:
            blocks = mute_outside_turns(blocks, sample_rate, recording.turns, recording.start)
        return blocks, sample_rate

    def _read_segment(self, recording: Recording) -> tuple[Iterator[Floats], int]:
        source = (recording.path, recording.decode_options)
        if not recording.start and recording.end is None:
            return self._decode(*source)
        if source not in self._cached_file:
            blocks, sample_rate = self._decode(*source)
            self._cached_file = {source: (np.concatenate(list(blocks)), sample_rate)}
        samples, sample_rate = self._cached_file[source]
        return slice_blocks([samples], sample_rate, recording.start, recording.end), sample_rate

    def _decode(self, path: Path, decode_options: DecodeOptions) -> tuple[Iterator[Floats], int]:
        audio = decode_audio(path, decode_options)
        return iter(suppress_crosstalk(audio.blocks, audio, self._offline_vad)), audio.sample_rate
