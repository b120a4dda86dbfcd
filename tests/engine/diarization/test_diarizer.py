import itertools
import math
import tracemalloc

import numpy as np
import pytest

from eigenvox.engine.bundle import Bundle
from eigenvox.engine.diarization import clustering, tracker
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.non_speech import find_speech_clusters
from eigenvox.engine.diarization.segments import Segments
from eigenvox.engine.diarization.selection import VoiceSelection
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import verify_enrollments
from eigenvox.engine.vad import detector
from tests.support.conversations import mix_conversation, read_clip
from tests.support.voices import SAMPLE_RATE, synthesize_speech

TURNS = (("ann", 4), ("bob", 3), ("ann", 3), ("bob", 4))
EXPECTED_TURNS = [[(0, 4), (8, 11)], [(4.5, 7.5), (11.5, 15.5)]]


@pytest.fixture(scope="module")
def system():
    return SpeakerSystem.load(Bundle.load("speaker-fast"))


@pytest.fixture(scope="module")
def call(system):
    return Diarizer(system).extract([mix_conversation(*TURNS)], SAMPLE_RATE)


def extract_speaker(system, speaker):
    return system.extractor.extract([read_clip(speaker)], SAMPLE_RATE)


@pytest.mark.parametrize(("seconds", "sample_rate"), [(0.05, 8000), (1.2, 8000), (10, 16000), (90, 8000)])
def test_one_voice_gets_the_voiceprint_of_the_plain_extractor(system, seconds, sample_rate):
    samples = synthesize_speech("ann", seconds, sample_rate=sample_rate)
    voiceprint = Diarizer(system).extract([samples], sample_rate)
    assert voiceprint.quality.speaker_count == (seconds > 1)
    assert (
        voiceprint.without_acoustic_fingerprint().to_bytes()
        == system.extractor.extract([samples], sample_rate).to_bytes()
    )


def test_one_voice_that_the_first_stage_splits_is_joined_again(system, monkeypatch):
    monkeypatch.setattr(tracker, "find_forced_merge", lambda *_: None)

    def split_in_halves(segments):
        labels = (np.arange(len(segments.seconds)) >= len(segments.seconds) // 2).astype(int)
        return clustering._compute_centroids(segments, np.ones(len(labels)), labels)

    monkeypatch.setattr(tracker, "cluster_segments", split_in_halves)
    samples = read_clip("ann")
    assert (
        Diarizer(system).extract([samples], SAMPLE_RATE).without_acoustic_fingerprint().to_bytes()
        == system.extractor.extract([samples], SAMPLE_RATE).to_bytes()
    )


def test_turns_are_those_of_the_mix(call):
    assert call.quality.speaker_count == 2
    np.testing.assert_allclose([voice.turns for voice in call.voices], EXPECTED_TURNS, atol=0.5)


def test_result_depends_on_neither_gain_nor_chunks_nor_interim_results(system, call):
    stream = Diarizer(system).create_stream(SAMPLE_RATE)
    for chunk in np.array_split(mix_conversation(*TURNS) / 16, 7):
        stream.accept_waveform(chunk)
        stream.get_partial_voiceprint()
    for voice, expected in zip(stream.finalize().voices, call.voices, strict=True):
        assert voice.turns == expected.turns
        np.testing.assert_allclose(
            voice.voiceprint.stats.sums["first"], expected.voiceprint.stats.sums["first"], atol=0.01
        )


def test_llr_weights_each_voice_by_its_squared_turn_count(system):
    call = Diarizer(system).extract([mix_conversation(*TURNS[:3])], SAMPLE_RATE)
    assert [len(voice.turns) for voice in call.voices] == [2, 1]
    enrollments = [extract_speaker(system, "bob")]
    ann_llr, bob_llr = (verify_enrollments(system, enrollments, voice.voiceprint, Costs()).llr for voice in call.voices)
    assert bob_llr > ann_llr + 3
    expected = math.log((4 * math.exp(ann_llr) + math.exp(bob_llr)) / 5)
    assert verify_enrollments(system, enrollments, call, Costs()).llr == pytest.approx(expected, abs=1e-3)


def test_exclusion_drops_only_the_matching_voice(system, call):
    selection = VoiceSelection({"agent": system.enroll([[extract_speaker(system, "ann")]])})
    assert selection.match_excluded(system, call.voices) == ["agent", None]
    selected = selection.select_voices(system, call)
    assert selected.to_bytes() == call.voices[1].voiceprint.to_bytes()


def test_voices_survive_serialization(call):
    restored = Voiceprint.from_bytes(call.to_bytes())
    assert [voice.index for voice in restored.voices] == [0, 1]
    for voice, expected in zip(restored.voices, call.voices, strict=True):
        np.testing.assert_allclose(voice.turns, expected.turns, atol=1e-4)
        np.testing.assert_allclose(
            voice.voiceprint.stats.sums["first"], expected.voiceprint.stats.sums["first"], atol=0.1
        )


def test_long_call_keeps_its_voices_in_bounded_memory(system, monkeypatch):
    monkeypatch.setattr(tracker, "BLOCK_SECONDS", 20)
    samples, stream = mix_conversation(*TURNS), Diarizer(system).create_stream(SAMPLE_RATE)
    sizes = []
    tracemalloc.start()
    try:
        for _ in range(18):
            stream.accept_waveform(samples.copy())
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert np.median(sizes[12:]) - max(sizes[:6]) < 2 * samples.nbytes
    assert [voice.voiceprint.seconds for voice in stream.finalize().voices] == pytest.approx([18 * 7] * 2, rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_resegmentation_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    embeddings, means, weights = rng.normal(0, 0.4, (6, 2)), rng.normal(0, 0.4, (3, 2)), rng.uniform(1, 3, 6)
    pause_kinds = rng.integers(3, size=6)
    segments = Segments(np.arange(7), embeddings, np.ones(6), np.array([0, 0.3, 2])[pause_kinds], np.ones(6, bool))

    def compute_cost(labels):
        changes = clustering.CHANGE_PENALTIES[pause_kinds[1:]] @ (np.diff(labels) != 0)
        return weights @ np.square(embeddings - means[list(labels)]).sum(axis=1) + changes

    labels = clustering._resegment(segments, weights, [clustering.Centroid(mean, 1, 1) for mean in means])
    assert tuple(labels) == min(itertools.product(range(3), repeat=6), key=compute_cost)


def test_noise_that_passes_the_vad_is_not_a_voice(system, monkeypatch):
    monkeypatch.setattr(detector, "find_non_speech", lambda spectra, _: np.zeros(len(spectra), bool))
    speech, times = read_clip("ann"), np.arange(6 * SAMPLE_RATE) / SAMPLE_RATE
    keystrokes = np.random.default_rng(0).standard_normal(len(times)) * np.exp(-30 * (times % 0.2))
    samples = np.r_[speech, 2 * speech.std() * keystrokes].astype(np.float32)
    speech_seconds = extract_speaker(system, "ann").seconds
    assert system.extractor.extract([samples], SAMPLE_RATE).seconds > speech_seconds + 4
    voiceprint = Diarizer(system).extract([samples], SAMPLE_RATE)
    assert voiceprint.quality.speaker_count == 1
    assert voiceprint.seconds == pytest.approx(speech_seconds, abs=0.5)


def test_voices_on_a_degraded_channel_are_kept():
    assert find_speech_clusters([2, -1], earlier_logit=-math.inf) == [True, True]
    assert find_speech_clusters([2, -1], earlier_logit=15) == [False, False]


def test_one_voice_stays_one_when_its_channel_changes(system):
    first, second = read_clip("ann"), np.diff(read_clip("ann", "test"))
    samples = np.tile(np.r_[first, second * first.std() / second.std()], 2)
    assert Diarizer(system).extract([samples], SAMPLE_RATE).quality.speaker_count == 1
