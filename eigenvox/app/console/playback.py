"""Decodes an upload for the console, because browsers cannot decode GSM, headerless audio or most telephone formats."""

import numpy as np
import soxr
from fastapi import APIRouter, Response

from eigenvox.app.api.audio_input import AudioInputDep, UploadedRecording
from eigenvox.app.api.dependencies import RequireAnyScope
from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.cancellation import raise_if_canceled

router = APIRouter(include_in_schema=False)

MAX_PLAYBACK_SECONDS = 1800  # bounds the response to 29 MB


@router.post("/v1/console/playback")
async def decode_for_playback(_: RequireAnyScope, source: AudioInputDep) -> Response:
    """Return the selected channel's first MAX_PLAYBACK_SECONDS as headerless little-endian `pcm16` at 8 kHz."""
    return Response(await source.decode_and_run(encode_pcm16), media_type="application/octet-stream")


def encode_pcm16(recording: UploadedRecording) -> bytes:
    resampler = soxr.ResampleStream(recording.audio.sample_rate, TELEPHONE_SAMPLE_RATE, 1)
    max_bytes = 2 * TELEPHONE_SAMPLE_RATE * MAX_PLAYBACK_SECONDS
    content = bytearray()
    for block in recording.blocks or recording.audio.blocks:
        raise_if_canceled()
        content += _quantize(resampler.resample_chunk(block))
        if len(content) >= max_bytes:
            break
    content += _quantize(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
    return bytes(content[:max_bytes])


def _quantize(samples: Floats) -> bytes:
    return np.clip(np.rint(32768 * samples), -32768, 32767).astype("<i2").tobytes()
