"""Decodes a recording in any supported format to blocks of mono samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.channels import find_speech_channels
from eigenvox.engine.audio.concatenation import open_concatenated_streams
from eigenvox.engine.audio.decode_options import DecodeOptions
from eigenvox.engine.audio.headers import HEADER_BYTES, SNDFILE_SIGNATURE, has_signature, has_unreliable_length
from eigenvox.engine.audio.leakage import Leakage, find_leakage, remove_leakage
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.audio.raw import open_raw_stream
from eigenvox.engine.audio.segment import slice_blocks
from eigenvox.engine.audio.sndfile import open_sndfile_stream
from eigenvox.engine.audio.source import ByteSource
from eigenvox.engine.audio.stream import BLOCK_SAMPLES, AudioStream
from eigenvox.engine.cancellation import raise_if_canceled
from eigenvox.engine.errors import AudioError, ChannelNeededError

__all__ = ["Audio", "AudioLimits", "DecodeOptions", "decode_audio"]

# Float audio that peaks outside this range uses another scale, such as that of 16-bit integers.
MIN_FLOAT_PEAK, MAX_FLOAT_PEAK = 1e-4, 2.0
RESCALED_PEAK = 0.5
MAX_CACHED_BLOCKS = 32


@dataclass(frozen=True)
class Audio:
    """One channel of a recording. Decoding is lazy, so reading the samples can also raise AudioError."""

    _channel_map: list[tuple[AudioStream, int]]  # (stream, channel index in that stream) for each channel
    _requested_channel: int | None
    _limits: AudioLimits
    _start: float = 0  # seconds
    _end: float | None = None

    @property
    def sample_rate(self) -> int:
        return self._stream.sample_rate

    @property
    def seconds(self) -> float | None:
        """The duration of the whole file according to its header. A truncated file is shorter."""
        return self._stream.seconds

    @property
    def start(self) -> float:
        """The time of the first sample, in seconds from the beginning of the file."""
        return self._start

    @property
    def channel_count(self) -> int:
        return len(self._channel_map)

    @property
    def channel(self) -> int:
        """The requested channel, or else the only one with speech. Detecting that takes one pass over the file."""
        if self._requested_channel is not None:
            return self._requested_channel
        if len(self._speech_channels) > 1:
            *others, last = map(str, self._speech_channels)
            raise ChannelNeededError(
                f"Channels {', '.join(others)} and {last} hold different sound, such as the two parties to a call. "
                "Set channel (counted from 0) to select one.",
                tuple(self._speech_channels),
            )
        return self._speech_channels[0]

    @property
    def blocks(self) -> Iterator[Floats]:
        """A new iterator over mono float32 blocks of bounded size, without any leakage from the opposite channel."""
        _, column = self._channel_map[self.channel]
        blocks = (np.ascontiguousarray(block[:, column]) for block in self._iter_multichannel_blocks())
        cleaned = remove_leakage(blocks, self.sample_rate, self._leakage) if self._leakage else blocks
        yield from slice_blocks(cleaned, self.sample_rate, self._start, self._end)

    def read_samples(self) -> Floats:
        """Decode the channel into one float32 array."""
        return np.concatenate([np.zeros(0, np.float32), *self.blocks])

    def select_segment(self, start: float, end: float | None) -> Audio:
        """Return the segment from `start` to `end`, in seconds from the beginning of the file."""
        return replace(self, _start=start, _end=end)

    def get_opposite_channel(self) -> Audio | None:
        """Return the other channel of a two-channel call.

        Returns None unless a channel was requested and both channels have independent speech.
        """
        if self._requested_channel is None or self.channel_count != 2 or len(self._speech_channels) != 2:
            return None
        return replace(self, _requested_channel=1 - self._requested_channel)

    @property
    def _stream(self) -> AudioStream:
        return self._channel_map[self._requested_channel or 0][0]

    @cached_property
    def _speech_channels(self) -> list[int]:
        # separate streams are assumed to differ
        if self.channel_count == 1 or self.channel_count > self._stream.channel_count:
            return list(range(self.channel_count))
        return find_speech_channels(self._iter_multichannel_blocks(), self.sample_rate)

    @cached_property
    def _leakage(self) -> Leakage | None:
        """The other party's leakage into the requested channel. Finding it takes one pass over the file."""
        if self._requested_channel is None or not self._stream.channel_count == self.channel_count == 2:
            return None
        leakage = find_leakage(self._iter_multichannel_blocks(), self.sample_rate, self._requested_channel)
        return None if leakage and leakage.may_be_stereo_copy and len(self._speech_channels) < 2 else leakage

    @cached_property
    def _gain(self) -> float:
        if not self._stream.is_float:
            return 1
        peak = max(peak for _, peak in self._iter_validated_blocks())
        return 1 if peak == 0 or MIN_FLOAT_PEAK <= peak <= MAX_FLOAT_PEAK else RESCALED_PEAK / peak

    @cached_property
    def _cached_blocks(self) -> list[Floats] | None:
        """The decoded blocks of a short recording, cached so that channel analysis does not double the decoding."""
        expected_block_count = (self.seconds or 0) * self.sample_rate * self.channel_count / BLOCK_SAMPLES
        if self._stream.channel_count == 1 or expected_block_count > MAX_CACHED_BLOCKS - 1:
            return None
        blocks = list(islice(self._iter_scaled_blocks(), MAX_CACHED_BLOCKS + 1))
        return blocks if len(blocks) <= MAX_CACHED_BLOCKS else None

    def _iter_multichannel_blocks(self) -> Iterable[Floats]:
        return self._cached_blocks or self._iter_scaled_blocks()

    def _iter_scaled_blocks(self) -> Iterator[Floats]:
        for block, peak in self._iter_validated_blocks():
            if self._gain != 1:
                yield (block * np.float64(self._gain)).astype(np.float32)
            else:  # a corrupt frame can decode to any value
                yield block if peak <= MAX_FLOAT_PEAK else block.clip(-MAX_FLOAT_PEAK, MAX_FLOAT_PEAK)

    def _iter_validated_blocks(self) -> Iterator[tuple[Floats, float]]:
        """Yield each block with its peak amplitude, checking the duration limit and that the samples are finite."""
        sample_count = 0
        for block in filter(len, self._stream.read_blocks()):
            raise_if_canceled()
            sample_count += len(block)
            self._limits.check_seconds(sample_count / self.sample_rate)
            if not np.isfinite(peak := max(block.max(), -block.min())):
                raise AudioError("The audio contains NaN or infinite samples. Export it again.", "damaged_audio")
            yield block, float(peak)
        if not sample_count:
            raise _make_damaged_audio_error()


def decode_audio(
    source: bytes | Path | BinaryIO,
    decode_options: DecodeOptions = DecodeOptions(),  # noqa: B008
    name: str = "",
    limits: AudioLimits = AudioLimits(),  # noqa: B008
) -> Audio:
    """Detect the format of `source` and check it against `limits`. Raises AudioError.

    The content determines the format. `decode_options`, and then the extension of the file name `name`, apply only to
    headerless audio. If `source` is a file object, it must stay open while the audio is read.
    """
    content = ByteSource.from_content(source, limits.max_bytes)
    if not content.size:
        raise AudioError("The audio is empty: it has no bytes. Send a recording.", "empty_audio")
    limits.check_bytes(content.size)
    streams = _open_streams(content, decode_options, name or (source.name if isinstance(source, Path) else ""), limits)
    limits.check_channels(sum(stream.channel_count for stream in streams))
    for stream in streams:
        limits.check_sample_rate(stream.sample_rate)
        limits.check_seconds(stream.seconds or 0)

    channel_map = [(stream, column) for stream in streams for column in range(stream.channel_count)]
    if decode_options.channel is not None and not 0 <= decode_options.channel < len(channel_map):
        available = "only channel 0" if len(channel_map) == 1 else f"channels 0 to {len(channel_map) - 1}"
        raise AudioError(f"There is no channel {decode_options.channel}: the audio has {available}.", "no_such_channel")
    return Audio(channel_map, decode_options.channel, limits)


def _open_streams(
    source: ByteSource, decode_options: DecodeOptions, name: str, limits: AudioLimits
) -> list[AudioStream]:
    with source.open() as file:
        header = file.read(HEADER_BYTES)
    if not has_signature(header) and (stream := open_raw_stream(source, decode_options, name)):
        return [stream]
    if streams := open_concatenated_streams(source, partial(_open_container_streams, limits=limits), limits):
        return streams
    if has_signature(header):
        raise _make_damaged_audio_error()
    raise AudioError(
        "This is not audio in any known format. If it is audio without a header, give its encoding "
        "(pcm16, mulaw, alaw or gsm) and sample_rate.",
        "not_audio",
    )


def _open_container_streams(source: ByteSource, limits: AudioLimits) -> list[AudioStream]:
    with source.open() as file:
        header = file.read(HEADER_BYTES)
        length_unreliable = has_unreliable_length(file, source.size)
    if SNDFILE_SIGNATURE.match(header) and not length_unreliable and (stream := open_sndfile_stream(source)):
        return [stream]

    from eigenvox.engine.audio.ffmpeg import open_ffmpeg_streams

    return open_ffmpeg_streams(source, limits, ignore_length=length_unreliable or header.startswith(b"RF64"))


def _make_damaged_audio_error() -> AudioError:
    return AudioError(
        "No audio can be decoded from the file: it has no samples, is corrupt or truncated, or uses an unknown codec. "
        "Send it again, or convert it to WAV.",
        "damaged_audio",
    )
