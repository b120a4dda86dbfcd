import io
import math
import pickle
import stat
from dataclasses import replace

import numpy as np
import pytest

import eigenvox
from eigenvox.engine import loading
from eigenvox.engine.bundle import Bundle
from tests.support.voices import SAMPLE_RATE, encode_wav, synthesize_speech, synthesize_wav

PCM = np.rint(synthesize_speech("ann", 6, 1) * 32768).astype(np.int16)
FLOATS = PCM / 32768
OTHER_SPEAKER = synthesize_speech("bob", 6, 1)
SILENCE = encode_wav(np.zeros(3 * SAMPLE_RATE))


@pytest.fixture(scope="module")
def voiceprint(model):
    return model.extract_voiceprint(synthesize_wav("ann", 8))


@pytest.fixture(scope="module")
def expected_llr(model, voiceprint):
    return model.verify([voiceprint], encode_wav(PCM)).llr


def test_accepts_target_and_rejects_impostor(model, voiceprint):
    assert model.verify([voiceprint], encode_wav(PCM)).decision == "accept"
    assert model.verify(voiceprint, encode_wav(OTHER_SPEAKER)).decision == "reject"


def test_path_bytes_and_file_give_equal_scores(model, voiceprint, expected_llr, tmp_path):
    path = tmp_path / "call.wav"
    path.write_bytes(encode_wav(PCM))
    with path.open("rb") as file:
        for source in (path, str(path), file, bytearray(path.read_bytes()), io.BytesIO(path.read_bytes())):
            assert model.verify([voiceprint], source).llr == expected_llr
    assert model.verify([voiceprint], PCM.tobytes(), encoding="pcm16", sample_rate=SAMPLE_RATE).llr == expected_llr
    (tmp_path / "call.sln").write_bytes(PCM.tobytes())
    with (tmp_path / "call.sln").open("rb") as file:
        assert model.verify([voiceprint], file).llr == expected_llr


ARRAYS = {
    "int16": PCM,
    "big_endian": PCM.astype(">i2"),
    "int32_full_scale": PCM.astype(np.int32) << 16,
    "int32_24_bit": PCM.astype(np.int32) << 8,
    "int64_16_bit": PCM.astype(np.int64),
    "uint16": (PCM.astype(np.int32) + 32768).astype(np.uint16),
    "float32": FLOATS.astype(np.float32),
    "float64": FLOATS,
    "strided": np.repeat(FLOATS, 2)[::2],
    "column": FLOATS[:, None],
    "row": FLOATS[None],
    "duplicated_stereo": np.stack([PCM, PCM], axis=1),
    "one_silent_channel": np.stack([0 * FLOATS, FLOATS]),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_array_scores_like_the_file(model, voiceprint, expected_llr, name):
    assert model.verify([voiceprint], ARRAYS[name], sample_rate=SAMPLE_RATE).llr == pytest.approx(
        expected_llr, abs=1e-3
    )


def test_floats_on_the_integer_scale_are_rescaled(model, voiceprint, expected_llr):
    result = model.verify([voiceprint], PCM.astype(float), sample_rate=float(SAMPLE_RATE))
    assert (result.llr, result.quality.clipping) == (pytest.approx(expected_llr, abs=0.5), 0)


@pytest.mark.parametrize("axis", [0, 1])
def test_two_party_array_needs_a_channel(model, voiceprint, expected_llr, axis):
    stereo = np.stack([OTHER_SPEAKER, FLOATS], axis)
    with pytest.raises(eigenvox.AudioError) as raised:
        model.extract_voiceprint(stereo, sample_rate=SAMPLE_RATE)
    assert raised.value.code == "channel_needed"
    assert model.verify([voiceprint], stereo, sample_rate=SAMPLE_RATE, channel=1).llr == pytest.approx(
        expected_llr, abs=1e-3
    )
    assert model.compare(stereo, stereo, sample_rate=SAMPLE_RATE, channel=1, channel_a=0).decision == "reject"


@pytest.mark.parametrize(
    ("audio", "options", "code"),
    [
        (FLOATS, {"sample_rate": None}, "sample_rate_needed"),
        (FLOATS, {"sample_rate": 0}, "bad_sample_rate"),
        (FLOATS, {"sample_rate": "8000"}, "invalid_request"),
        (FLOATS, {"channel": 1}, "no_such_channel"),
        (FLOATS, {"encoding": "mulaw"}, "invalid_request"),
        (FLOATS, {"condition": "phone"}, "invalid_request"),
        (FLOATS, {"start": 3, "end": 2}, "invalid_request"),
        (FLOATS, {"start": 60}, "bad_audio"),
        (np.append(FLOATS, np.nan), {}, "damaged_audio"),
        (np.append(FLOATS, -np.inf), {}, "damaged_audio"),
        (np.zeros(0), {}, "empty_audio"),
        (np.zeros((100, 80)), {}, "audio_too_many_channels"),
        (FLOATS[None, None], {}, "invalid_request"),
        (FLOATS.astype(complex), {}, "invalid_request"),
        ([0.1, 0.2], {}, "invalid_request"),
        (None, {}, "invalid_request"),
        (io.StringIO("text"), {}, "invalid_request"),
        ("missing.wav", {}, "unreadable_file"),
    ],
)
def test_invalid_audio_raises_typed_error(model, audio, options, code):
    with pytest.raises(eigenvox.EigenvoxError) as raised:
        model.extract_voiceprint(audio, **{"sample_rate": SAMPLE_RATE} | options)
    assert raised.value.code == code


def test_segment_equals_sliced_array(model, voiceprint):
    segment = model.extract_voiceprint(encode_wav(PCM), start=1, end=4)
    assert model.verify(voiceprint, segment) == model.verify(
        voiceprint, PCM[SAMPLE_RATE : 4 * SAMPLE_RATE], sample_rate=SAMPLE_RATE
    )


def test_silence_is_a_reason_and_is_ignored_among_enrollments(model, voiceprint, expected_llr):
    silence = model.extract_voiceprint(SILENCE)
    for result in (model.verify([voiceprint], SILENCE), model.compare(silence, voiceprint)):
        assert (result.decision, result.reason, result.llr) == ("inconclusive", "not_enough_speech", None)
    assert model.verify([silence, voiceprint], encode_wav(PCM)).llr == expected_llr
    with pytest.raises(eigenvox.AudioError, match="needs 1 s"):
        silence.to_bytes()


def test_costs_and_margin_set_the_threshold(model, voiceprint):
    result = model.compare(voiceprint, voiceprint, prior=0.2, cost_miss=2, cost_false_accept=10, margin=1.5)
    assert result.threshold == pytest.approx(math.log(10 * 0.8 / (2 * 0.2)) + 1.5)
    for name, value in (("prior", 1), ("prior", math.nan), ("cost_miss", 0), ("margin", -1)):
        with pytest.raises(eigenvox.InvalidArgumentError, match=name):
            model.compare(voiceprint, voiceprint, **{name: value})


@pytest.mark.parametrize("voiceprints", [[], "first.wav", ["first.wav"], None])
def test_verify_requires_voiceprints(model, voiceprint, voiceprints):
    with pytest.raises(eigenvox.InvalidArgumentError, match="extract_voiceprint"):
        model.verify(voiceprints, voiceprint)


def test_saved_voiceprint_keeps_its_score(model, voiceprint, expected_llr, tmp_path):
    path = tmp_path / "ann.voiceprint"
    voiceprint.save(path)
    assert (list(tmp_path.iterdir()), stat.S_IMODE(path.stat().st_mode)) == ([path], 0o600)
    for restored in (eigenvox.Voiceprint.load(path), pickle.loads(pickle.dumps(voiceprint))):
        assert restored.quality == voiceprint.quality
        assert model.verify([restored], encode_wav(PCM)).llr == pytest.approx(expected_llr, abs=0.01)


def test_corrupt_voiceprint_is_rejected(voiceprint):
    content = voiceprint.to_bytes()
    for message, corrupt in (
        ("truncated", content[:-1]),
        ("corrupt", content[:-1] + bytes([content[-1] ^ 1])),
        ("not an eigenvox voiceprint", SILENCE),
        ("Upgrade", content.replace(b"voiceprint 1", b"voiceprint 2")),
    ):
        with pytest.raises(eigenvox.VoiceprintError, match=message):
            eigenvox.Voiceprint.from_bytes(corrupt)


def test_voiceprint_needs_the_same_extractor(voiceprint, recalibrated_bundle, other_extractor_bundle):
    restored = eigenvox.Voiceprint.from_bytes(voiceprint.to_bytes())
    assert eigenvox.load_speaker_model(recalibrated_bundle).verify([restored], encode_wav(PCM)).decision == "accept"
    other_model = eigenvox.load_speaker_model(other_extractor_bundle)
    for pair in ((restored, encode_wav(PCM)), (encode_wav(PCM), restored)):
        with pytest.raises(eigenvox.VoiceprintError) as raised:
            other_model.compare(*pair)
        assert raised.value.code == "extractor_mismatch"


def test_voiceprint_with_additional_components_is_accepted(model, voiceprint):
    components = voiceprint._extractor.component_fingerprints | {"campplus": "0123"}
    extractor = voiceprint._extractor.model_copy(
        update={"extractor_fingerprint": "4567", "component_fingerprints": components}
    )
    assert model.compare(replace(voiceprint, _extractor=extractor), voiceprint) == model.compare(voiceprint, voiceprint)


def test_default_model_falls_back_and_logs_why(monkeypatch, caplog):
    def fail_unless_fast(bundle, _):
        if bundle.header.name != "speaker-fast":
            raise eigenvox.WeightsUnavailableError("The hub is unreachable.")

    monkeypatch.setattr(loading, "fetch_bundle_weights", fail_unless_fast)
    assert eigenvox.load_speaker_model().fingerprint == Bundle.load("speaker-fast").header.fingerprint
    assert "The hub is unreachable." in caplog.text
    with pytest.raises(eigenvox.WeightsUnavailableError):
        eigenvox.load_speaker_model("speaker-neural")


def test_language_bundle_is_rejected():
    with pytest.raises(eigenvox.BundleError, match="a speaker bundle is needed"):
        eigenvox.load_speaker_model("language-whisper-base")
