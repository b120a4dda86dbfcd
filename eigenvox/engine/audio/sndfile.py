"""Decodes with libsndfile, the fast path, for the containers that it reads reliably."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import soundfile

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.g711 import verify_law
from eigenvox.engine.audio.headers import require_no_audio_after
from eigenvox.engine.audio.source import ByteSource
from eigenvox.engine.audio.stream import BLOCK_SAMPLES, AudioStream

UNKNOWN_LENGTH = 1 << 62
FFMPEG_SUBTYPES = ("MPEG", "GSM")  # libsndfile decodes GSM padding as a loud burst
G711_LAWS = {"ULAW": "mulaw", "ALAW": "alaw"}
FFMPEG_OPUS_RATE = 48_000  # FFmpeg decodes Opus only at this rate, twice as fast as libsndfile


def open_sndfile_stream(source: ByteSource) -> AudioStream | None:
    """Open `source`, or return None to defer to FFmpeg, which handles more codecs and malformed headers."""
    try:
        with source.open() as file, soundfile.SoundFile(file) as sound_file:
            if not 0 < sound_file.frames < UNKNOWN_LENGTH or sound_file.subtype.startswith(FFMPEG_SUBTYPES):
                return None
            if sound_file.subtype == "OPUS" and sound_file.samplerate == FFMPEG_OPUS_RATE:
                return None
            seconds, is_float = sound_file.frames / sound_file.samplerate, sound_file.subtype in ("FLOAT", "DOUBLE")
            return AudioStream(
                sound_file.samplerate, sound_file.channels, seconds, partial(_read_blocks, source), is_float
            )
    except soundfile.LibsndfileError:
        return None


def _read_blocks(source: ByteSource) -> Iterator[Floats]:
    with source.open() as file, soundfile.SoundFile(file) as sound_file:
        blocks, law = _iter_blocks(sound_file), G711_LAWS.get(sound_file.subtype)
        yield from verify_law(blocks, law) if law else blocks
        if sound_file.format != "OGG":  # Ogg declares no length, and its decoder reads ahead
            require_no_audio_after(file, file.tell(), source.size)


def _iter_blocks(sound_file: soundfile.SoundFile) -> Iterator[Floats]:
    remaining = sound_file.frames
    with suppress(soundfile.LibsndfileError):  # a truncated file keeps its samples
        while remaining and len(
            block := sound_file.read(min(remaining, BLOCK_SAMPLES // sound_file.channels), "float32", True)
        ):
            remaining -= len(block)
            yield block
