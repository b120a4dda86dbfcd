"""Decodes codec packets to samples with PyAV. Import it lazily: FFmpeg is slow to load."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

import av
import numpy as np

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.stream import BLOCK_SAMPLES
from eigenvox.engine.errors import AudioError

MAX_CONSECUTIVE_ERRORS = 5000

type Packet = av.Packet[Any]


def create_frame_decoder(
    codec: str, sample_rate: int, frame_bytes: int, frame_samples: int
) -> Callable[[bytes], Floats]:
    """Return a stateful function that decodes whole frames of a mono telephony codec to float32 samples.

    `codec` is FFmpeg's name for it. Each frame has `frame_bytes` bytes and decodes to `frame_samples` samples.
    """
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(codec, "r"))
    decoder.sample_rate, decoder.layout = sample_rate, "mono"
    decoder.bit_rate = 8 * frame_bytes * sample_rate // frame_samples
    decoder.options = {"block_align": str(frame_bytes), "bits_per_coded_sample": str(8 * frame_bytes // frame_samples)}

    def decode(content: bytes) -> Floats:
        packets = (av.Packet(content[offset : offset + frame_bytes]) for offset in range(0, len(content), frame_bytes))
        blocks = convert_to_blocks(decode_packets(decoder, packets), sample_rate, decoder.layout)
        return np.concatenate([np.zeros((0, 1), np.float32), *blocks])[:, 0]

    return decode


def decode_packets(decoder: av.AudioCodecContext, packets: Iterable[Packet]) -> Iterator[av.AudioFrame]:
    """Yield the frames that `decoder` produces from `packets`, skipping corrupt packets."""
    error_count = 0
    for packet in packets:
        try:
            yield from decoder.decode(packet)
            error_count = 0
        except av.FFmpegError:
            if (error_count := error_count + 1) > MAX_CONSECUTIVE_ERRORS:
                raise AudioError(
                    f"Over {MAX_CONSECUTIVE_ERRORS} consecutive packets cannot be decoded. Export the audio again.",
                    "damaged_audio",
                ) from None


def convert_to_blocks(frames: Iterable[av.AudioFrame], sample_rate: int, layout: av.AudioLayout) -> Iterator[Floats]:
    """Convert `frames` to float32 blocks of [samples, channels] with the given `sample_rate` and `layout`.

    The input format may change midway, as it does in concatenated files.
    """
    channels = layout.nb_channels
    size = BLOCK_SAMPLES // channels
    for frame_format, group in itertools.groupby(frames, _get_format):
        if frame_format == ("fltp", sample_rate, channels):  # the native output of most codecs
            yield from (np.asarray(merged.to_ndarray(), np.float32).T for merged in _merge_frames(group, size))
            continue
        converter = av.AudioResampler("flt", layout, sample_rate, size)
        with suppress(av.FFmpegError):  # a corrupt frame can declare an unconvertible layout
            for merged in itertools.chain(_merge_frames(group, size), [None]):
                for block in converter.resample(merged):
                    yield np.asarray(block.to_ndarray(), np.float32).reshape(-1, channels)


def _get_format(frame: av.AudioFrame) -> tuple[str, int, int]:
    return frame.format.name, frame.sample_rate, frame.layout.nb_channels


def _merge_frames(frames: Iterable[av.AudioFrame], size: int) -> Iterator[av.AudioFrame]:
    """Merge `frames` into frames of at least `size` samples: converting a small frame costs as much as decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= size:
            yield cast(av.AudioFrame, queue.read())
    if remainder := queue.read():
        yield remainder
