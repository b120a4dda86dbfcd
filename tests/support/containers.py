"""Encodes samples in the containers and codecs that users send."""

import io

import av
import numpy as np
import soundfile
import soxr

from tests.support.voices import SAMPLE_RATE


def encode_with_sndfile(samples, container="WAV", subtype=None, rate=SAMPLE_RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(samples, SAMPLE_RATE, rate), rate, subtype, format=container, **options)
    return file.getvalue()


class UnseekableWriter:
    """An unseekable output, so that the muxer cannot write lengths into the header."""

    def __init__(self, file):
        self.write = file.write


def encode_with_ffmpeg(
    tracks,
    container,
    codec,
    rate=SAMPLE_RATE,
    bit_rate=None,
    piped=False,
    video_codec=None,
    options=None,
    source_rate=SAMPLE_RATE,
    title=None,
):
    """`tracks` is a mono or [samples, 2] array, or a list of them. `video_codec` adds a video stream."""
    file = io.BytesIO()
    tracks = tracks if isinstance(tracks, list) else [tracks]
    with av.open(UnseekableWriter(file) if piped else file, "w", container, container_options=options or {}) as output:
        if title:
            output.metadata["title"] = title
        video = output.add_stream(video_codec, 5) if video_codec else None
        streams = [output.add_stream(codec, rate, layout=("mono", "stereo")[track.ndim - 1]) for track in tracks]
        for stream in streams:
            stream.cctx.bit_rate = bit_rate or stream.cctx.bit_rate or 0
        if video:
            video.cctx.width = video.cctx.height = 32
            video.cctx.pix_fmt = "rgb24" if video_codec == "png" else "yuv420p"
            output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))) + video.encode())
        for stream, track in zip(streams, tracks, strict=True):
            samples = np.ascontiguousarray(soxr.resample(track, source_rate, rate), np.float32)
            for start in range(0, len(samples), 960):
                frame = av.AudioFrame.from_ndarray(
                    samples[start : start + 960].reshape(1, -1), "flt", stream.cctx.layout.name
                )
                frame.sample_rate, frame.pts = rate, start
                output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return file.getvalue()
