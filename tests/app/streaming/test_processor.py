"""The stream processor, with a simulated clock."""

from datetime import UTC, datetime

import pytest

from eigenvox.app.streaming.options import StreamOptions
from eigenvox.app.streaming.processor import StreamProcessor
from eigenvox.app.streaming.results import CallResult
from eigenvox.engine.diarization.diarizer import Diarizer
from tests.support.streams import encode_pcm16
from tests.support.voices import SAMPLE_RATE, synthesize_speech


@pytest.mark.parametrize(("elapsed_seconds", "has_backlog"), [(0, True), (8, False)])
def test_processor_that_lags_skips_to_the_present(open_service, monkeypatch, elapsed_seconds, has_backlog):
    clock = f"{StreamProcessor.__module__}.monotonic"
    monkeypatch.setattr(clock, lambda: 0)
    initial_result = CallResult(call_id="call", stream_id="call", started_at=datetime.now(UTC))
    extractor = Diarizer(open_service().speakers.system)
    processor = StreamProcessor(initial_result, StreamOptions(), SAMPLE_RATE, 60, extractor, None, None)
    processor.append_audio(encode_pcm16(synthesize_speech("ann", 8)))
    monkeypatch.setattr(clock, lambda: elapsed_seconds)

    processor.process_chunk()

    assert processor.has_chunk == has_backlog
    assert processor.buffered_seconds == (7 if has_backlog else 0)
