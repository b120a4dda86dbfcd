"""Decodes the containers that libsndfile does not, with PyAV. Import it lazily: FFmpeg is slow to load."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, cast

import av
import av.container

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.g711 import verify_law
from eigenvox.engine.audio.headers import is_wav
from eigenvox.engine.audio.limits import AudioLimits
from eigenvox.engine.audio.packets import Packet, convert_to_blocks, decode_packets
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.audio.source import ByteSource
from eigenvox.engine.audio.stream import AudioStream
from eigenvox.engine.errors import AudioError

# None of these follows a reference to another file or host, as playlists do.
DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,eac3,flac,flv,loas,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,qcp,shn,"
    "tta,voc,w64,wav,wv"
)
# These formats have only a sync word, which can occur by chance in headerless samples.
SYNC_WORD_DEMUXERS = {"aac", "ac3", "eac3", "loas", "mp3"}
G711_LAWS = {"pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}
PROBE_PACKET_COUNT = 12


def open_ffmpeg_streams(source: ByteSource, limits: AudioLimits, ignore_length: bool) -> list[AudioStream]:
    """Return the audio streams of `source`, or an empty list if FFmpeg does not recognize the format.

    With `ignore_length`, the duration in the header is not trusted.
    """
    open_container = partial(_open_container, source, ignore_length)
    try:
        with open_container() as container:
            indices = [av_stream.index for av_stream in container.streams.audio if av_stream.codec_context]
            if container.streams.video and not indices:
                raise AudioError(
                    "The file has a video stream but no audio stream. Send a recording of speech.", "not_audio"
                )
        limits.check_channels(len(indices))
        return [stream for index in indices if (stream := _probe_stream(open_container, index, limits, ignore_length))]
    except av.FFmpegError:
        return []


@contextmanager
def _open_container(source: ByteSource, ignore_length: bool) -> Iterator[av.container.InputContainer]:
    options = {
        "format_whitelist": DEMUXERS,
        "protocol_whitelist": "none",
        "codec_whitelist": _list_audio_decoders(),  # probing would otherwise decode video frames of any size
    }
    with source.open() as file:
        if ignore_length and is_wav(file):  # only the WAV demuxer accepts this option
            options["ignore_length"] = "1"
        with av.open(cast(Any, file), "r", container_options=options) as container:
            yield container


@cache
def _list_audio_decoders() -> str:
    names = []
    for name in av.codecs_available:
        with suppress(ValueError):  # the codec has no decoder
            if av.Codec(name, "r").type == "audio":
                names.append(name)
    return ",".join(names)


def _probe_stream(
    open_container: Callable[[], Any], index: int, limits: AudioLimits, ignore_length: bool
) -> AudioStream | None:
    with open_container() as container:
        av_stream = container.streams[index]
        decoder, packets = av_stream.codec_context, _iter_packets(container, av_stream)
        first_packets = list(itertools.islice(packets, PROBE_PACKET_COUNT))
        # Take the format from decoded frames: an HE-AAC header gives half the sample rate.
        frames = list(decode_packets(decoder, first_packets))
        if container.format.name in SYNC_WORD_DEMUXERS and not _decodes_consistently(frames, first_packets):
            return None
        reference_frame = frames[-1] if frames else next(decode_packets(decoder, packets), None)
        if reference_frame is None:
            return None
        sample_rate, layout = reference_frame.sample_rate, reference_frame.layout
        is_float = decoder.name.startswith(("pcm_f", "wavpack"))
        law = G711_LAWS.get(decoder.name)
        seconds = container.duration / av.time_base if container.duration else None
        # The container's duration can be missing, a poor estimate, or that of the video stream.
        if ignore_length or not 0 < (seconds or 0) <= limits.max_seconds or len(container.streams) > 1:
            seconds = _sum_packet_durations(itertools.chain(first_packets, packets), limits.max_seconds)

    if decoder.name == "opus" and all(map(_is_narrowband_opus, first_packets)) and (seconds or 0) <= limits.max_seconds:
        with open_container() as container:
            if all(map(_is_narrowband_opus, _iter_packets(container, container.streams[index]))):
                # At 48 kHz the decoder leaves spectral images above 4 kHz, which would look like wideband audio.
                sample_rate = TELEPHONE_SAMPLE_RATE

    def read_blocks() -> Iterator[Floats]:
        with open_container() as container:
            av_stream = container.streams[index]
            blocks = convert_to_blocks(
                decode_packets(av_stream.codec_context, _iter_packets(container, av_stream)), sample_rate, layout
            )
            yield from verify_law(blocks, law) if law else blocks

    return AudioStream(sample_rate, layout.nb_channels, seconds, read_blocks, is_float)


def _decodes_consistently(frames: list[av.AudioFrame], packets: list[Packet]) -> bool:
    """Return whether `packets` decoded to `frames` of one format. The first and last packets may be truncated."""
    formats = {(frame.sample_rate, frame.layout.nb_channels) for frame in frames[1:]}
    return len(formats) == 1 and len(frames) >= max(len(packets) - 3, 4)


def _is_narrowband_opus(packet: Packet) -> bool:
    """The first five bits are the Opus configuration number: 0 to 3 and 16 to 19 are narrowband."""
    return not packet.size or (bytes(packet)[0] >> 3) % 16 < 4


def _sum_packet_durations(packets: Iterable[Packet], max_seconds: float) -> float | None:
    seconds = 0.0
    for packet in packets:
        if packet.duration and packet.time_base:
            seconds += packet.duration * float(packet.time_base)
        if seconds > max_seconds:
            break
    return seconds or None


def _iter_packets(container: av.container.InputContainer, stream: av.AudioStream) -> Iterator[Packet]:
    # A truncated file ends in FFmpegError, and a stream that starts midway raises IndexError. Earlier packets are kept.
    with suppress(av.FFmpegError, IndexError):
        yield from container.demux(stream)
