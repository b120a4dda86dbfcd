"""Converts the audio arguments of the Python API to the input of the decoder that the service uses."""

import io
import math
import os
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, BinaryIO, Protocol, Self, runtime_checkable

import numpy as np
import soundfile
from numpy.typing import NDArray

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors.online_extractor import Extractor
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.quality import CONDITIONS, Condition
from eigenvox.library.errors import InvalidArgumentError

PCM_BIT_DEPTHS = (16, 24, 32)


@runtime_checkable
class SampleArray(Protocol):
    """A NumPy array, or anything that converts to one, such as a PyTorch tensor."""

    def __array__(self) -> NDArray[Any]: ...


type AudioSource = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | SampleArray


@dataclass(frozen=True)
class EncodedAudio:
    """A file in any supported format, with the options that decode it."""

    content: bytes | Path | BinaryIO
    filename: str  # its extension gives the encoding of headerless audio
    options: DecodeOptions

    @classmethod
    def from_source(cls, source: AudioSource, options: DecodeOptions) -> Self:
        """Wrap `source` without reading it. An array is encoded as WAV, so that it is treated exactly like a file."""
        options = replace(
            options,
            channel=_convert_to_integer("channel", options.channel),
            sample_rate=_convert_to_integer("sample_rate", options.sample_rate),
        )
        if isinstance(source, str | os.PathLike):
            return cls(Path(source), Path(source).name, options)
        if isinstance(source, bytes | bytearray | memoryview):
            return cls(bytes(source), "", options)
        if isinstance(source, SampleArray):
            return cls(_encode_wav(np.asarray(source), options), "", options)
        if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
            raise InvalidArgumentError(
                f"Audio must be a path, bytes, a file opened with 'rb' or a NumPy array, not {type(source).__name__}."
            )
        filename = getattr(source, "name", "")
        return cls(source, filename if isinstance(filename, str) else "", options)

    def extract_voiceprint(
        self, extractor: Extractor, condition: Condition | None = None, start: float = 0, end: float | None = None
    ) -> Voiceprint:
        """Decode the segment from `start` to `end`, in seconds, and run `extractor`. `condition` is an override."""
        if condition not in (None, *CONDITIONS):
            raise InvalidArgumentError(f"condition is {condition!r}, and must be {' or '.join(CONDITIONS)}.")
        end = None if end == math.inf else end
        if not 0 <= start < (math.inf if end is None else end):
            raise InvalidArgumentError(f"start is {start} and end is {end}. Give seconds, with 0 <= start < end.")
        try:
            audio = decode_audio(self.content, self.options, self.filename).select_segment(start, end)
            return extractor.extract_from_audio(audio).with_condition(condition)
        except AudioError as error:
            if not isinstance(self.content, Path) or error.code == "unreadable_file":  # that message has the path
                raise
            raise AudioError(f"{self.content}: {error}", error.code) from error


def convert_to_float(samples: NDArray[Any]) -> Floats:
    """Return `samples` as float32, with the full scale of an integer type at 1.

    An integer type wider than 16 bits often holds narrower PCM, so it gets the lowest bit depth that fits its values.
    """
    kind, bit_depth = samples.dtype.kind, 8 * samples.dtype.itemsize
    if kind == "f":
        with np.errstate(over="ignore"):  # the decoder reports infinite samples
            return samples.astype(np.float32, copy=False)
    if kind not in "iu" or (kind == "u" and bit_depth > 16):
        raise InvalidArgumentError(f"The array has dtype {samples.dtype}. Give floats or signed integers.")
    if bit_depth > 16:
        peak = max(int(samples.max(initial=0)) + 1, -int(samples.min(initial=0)))
        bit_depth = next((depth for depth in PCM_BIT_DEPTHS if peak <= 2 ** (depth - 1)), bit_depth)
    scaled: Floats = samples.astype(np.float32) / np.float32(2 ** (bit_depth - 1))
    return scaled - 1 if kind == "u" else scaled


def _encode_wav(samples: NDArray[Any], options: DecodeOptions) -> bytes:
    if options.sample_rate is None:
        raise AudioError("An array has no sample rate. Set sample_rate, in Hz.", "sample_rate_needed")
    if options.encoding:
        raise InvalidArgumentError("An array holds decoded samples. Omit encoding, or give the encoded audio as bytes.")
    if samples.ndim not in (1, 2):
        raise InvalidArgumentError(
            f"The array has shape {samples.shape}. Give [samples], [samples, channels] or [channels, samples]."
        )
    if not samples.size:
        raise AudioError("The audio is empty: the array has no samples.", "empty_audio")
    samples = samples.reshape(len(samples), -1)
    samples = samples.T if samples.shape[0] < samples.shape[1] else samples
    limits = AudioLimits()
    limits.check_sample_rate(options.sample_rate)
    limits.check_channels(samples.shape[1])
    limits.check_bytes(4 * samples.size)
    file = io.BytesIO()
    soundfile.write(file, convert_to_float(samples), options.sample_rate, "FLOAT", format="WAV")
    return file.getvalue()


def _convert_to_integer(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, Real) and float(value).is_integer():
        return int(float(value))
    raise InvalidArgumentError(f"{name} is {value!r}, and must be an integer.")
