"""Decodes files that were concatenated byte by byte, such as the chunks of a recorder that starts a file every minute.

Decoders stop at the end of the first container, or skip packets of another format. So the bytes are split at every
container signature, each part is opened by itself, and the parts are joined at their lowest sample rate.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import soxr

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.headers import HEADER_BYTES, SNDFILE_SIGNATURE
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.audio.source import ByteSource
from eigenvox.engine.audio.stream import AudioStream
from eigenvox.engine.errors import AudioError

SCAN_BYTES = 1 << 20
MAX_SIGNATURE_BYTES = 32
MAX_PART_COUNT = 20_000
MAX_HEADER_ONLY_BYTES = 1024
MAX_NESTED_SIGNATURES = 16

# Each is too long to occur by chance. Separate patterns with literal prefixes are much faster than an alternation.
CONTAINER_SIGNATURES = [
    re.compile(pattern, re.S)
    for pattern in (
        rb"RIF[FX]....(?:WAVE|AVI |QLCM)",
        rb"RF64....WAVE",
        rb"riff\.\x91\xcf\x11",
        rb"FORM....AIF[FC]",
        rb"NIST_1A\n",
        rb"\.snd\x00\x00..{4}.\x00\x00\x00",
        rb"caff\x00\x01\x00\x00",
        rb"OggS\x00\x02\x00{8}",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"#!AMR(?:-WB)?\n",
        rb"ftyp(?<=(\x00\x00\x00.)ftyp)(?!avif|heic|mif1)",  # the group is the box size, where the file starts
        rb"\x1aE\xdf\xa3.{1,8}B\x86\x81",
        rb"wvpk.{5}\x04.{6}\x00{4}.{5}[\x08-\x0f\x18-\x1f]",  # the initial block at sample index 0
        rb"TTA1\x01\x00.\x00",
        rb"Creative Voice File\x1a",
        rb"0&\xb2u\x8ef\xcf\x11",
    )
]
ID3_SIGNATURE = re.compile(rb"ID3(?<![iI][dD]3 ....ID3)[\x02-\x04]\x00\x00[\x00-\x7f]{4}", re.S)  # unless in a chunk

type PartOpener = Callable[[ByteSource], list[AudioStream]]  # returns an empty list if there is no audio


def open_concatenated_streams(source: ByteSource, open_part: PartOpener, limits: AudioLimits) -> list[AudioStream]:
    """Return the streams of `source`, each continued through all parts. The list is empty if there is no audio."""
    if not (offsets := _find_signature_offsets(source)):
        return open_part(source)
    parts, seconds = [], 0.0
    for streams in _iter_parts(source, offsets, open_part):
        for stream in streams:
            limits.check_sample_rate(stream.sample_rate)
        limits.check_seconds(seconds := seconds + (streams[0].seconds or 0))
        parts.append(streams)
    if len({tuple(stream.channel_count for stream in streams) for streams in parts}) > 1:
        raise _make_error("they have different numbers of channels")
    return [_join_streams(streams) for streams in zip(*parts, strict=True)]


def _find_signature_offsets(source: ByteSource) -> list[int]:
    """Return the sorted byte offsets of the container signatures in `source`, except for 0."""
    with source.open() as file:
        header = file.read(HEADER_BYTES)
        if header.startswith(b"RIFF") and int.from_bytes(header[4:8], "little") + 8 == source.size:
            return []
        # An ID3 tag starts an MP3 file. FFmpeg itself continues past those inside MPEG streams.
        is_mp3_separate = SNDFILE_SIGNATURE.match(header) or header.startswith(b"fLaC")
        signatures = [*CONTAINER_SIGNATURES, ID3_SIGNATURE] if is_mp3_separate else CONTAINER_SIGNATURES
        offsets: set[int] = set()
        for scan_start in range(0, source.size, SCAN_BYTES):
            position = file.seek(scan_start - MAX_SIGNATURE_BYTES)
            content = file.read(SCAN_BYTES + 2 * MAX_SIGNATURE_BYTES)
            for signature in signatures:
                offsets.update(position + match.start(signature.groups) for match in signature.finditer(content))
            if len(offsets) > MAX_PART_COUNT:
                raise _make_error(f"there are more than {MAX_PART_COUNT:,}")
    return sorted(offsets - {0})


def _iter_parts(source: ByteSource, offsets: list[int], open_part: PartOpener) -> Iterator[list[AudioStream]]:
    """Yield the streams of each part that has audio.

    A signature that no audio precedes is nested in a header, as FLAC's is in Ogg, and does not start a part.
    """
    start = nested_count = 0
    for end in [*offsets, source.size]:
        part = source.slice(start, end)
        with part.open() as file:
            header = file.read(HEADER_BYTES)
        is_header_only = part.size <= MAX_HEADER_ONLY_BYTES and (end == source.size or header.startswith(b"RIFF"))
        if streams := open_part(part):
            yield streams
        elif not (is_header_only or header.startswith(b"ID3")):
            nested_count += 1
            if end < source.size and nested_count <= MAX_NESTED_SIGNATURES:
                continue
            if start:
                raise _make_error(f"the one at byte {start:,} cannot be decoded")
            return
        start, nested_count = end, 0


def _join_streams(parts: Sequence[AudioStream]) -> AudioStream:
    sample_rate = min(part.sample_rate for part in parts)  # so that the bandwidth is the same throughout
    durations = [part.seconds for part in parts]
    return AudioStream(
        sample_rate,
        parts[0].channel_count,
        None if None in durations else sum(filter(None, durations)),
        partial(_read_joined_blocks, parts, sample_rate),
        any(part.is_float for part in parts),
    )


def _read_joined_blocks(parts: Sequence[AudioStream], sample_rate: int) -> Iterator[Floats]:
    channel_count = parts[0].channel_count
    for part_rate, group in groupby(parts, lambda part: part.sample_rate):
        blocks = (block for part in group for block in part.read_blocks())
        if part_rate == sample_rate:
            yield from blocks
            continue
        resampler = soxr.ResampleStream(part_rate, sample_rate, channel_count)
        yield from (resampler.resample_chunk(np.ascontiguousarray(block)) for block in blocks)
        yield resampler.resample_chunk(np.zeros((0, channel_count), np.float32), last=True)


def _make_error(cause: str) -> AudioError:
    return AudioError(
        f"The file consists of several concatenated files, and {cause}. Send them separately, or convert them to one.",
        "damaged_audio",
    )
