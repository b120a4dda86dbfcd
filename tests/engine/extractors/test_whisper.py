"""Compares the int8 Whisper graph with a float reference, and with transformers on the real weights."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from scipy.special import erf, softmax

from eigenvox.engine.bundle.parameters import QuantizedArray
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.extractors.whisper import WHISPER_BASE, WhisperEncoder, WhisperLanguageDetector
from eigenvox.engine.extractors.whisper_languages import LANGUAGE_CODES, START_OF_TRANSCRIPT_TOKEN
from eigenvox.engine.features.whisper_log_mel import TARGET_RMS, append_silence, compute_log_mel
from eigenvox.engine.runtime import session
from eigenvox.engine.runtime.graph import GraphBuilder
from eigenvox.engine.runtime.mlp import open_mlp_session
from eigenvox.engine.runtime.weights import fetch_weights
from tests.support.tiny_whisper import LAYER_COUNT, create_tiny_tensors
from tests.support.voices import SAMPLE_RATE, synthesize_speech

WHISPER_BASE_SIZES = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def compute_logits(detector, mel):
    return detector.detect_language(mel, [(0, len(mel))])[0].logits


def run_reference_whisper(mel, span=slice(None)):
    """Return each encoder layer's output and the language logits of the frames in `span`, without folding or fusion."""
    tensors = {name.removeprefix("model."): tensor.astype(np.float32) for name, tensor in create_tiny_tensors().items()}

    def linear(rows, name):
        return rows @ tensors[f"{name}.weight"].T + tensors.get(f"{name}.bias", 0)

    def layer_norm(rows, name):
        normalized = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
        return normalized * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def gelu(rows):
        return rows * (1 + erf(rows / np.sqrt(2))) / 2

    def convolution(rows, name, stride):
        taps = np.lib.stride_tricks.sliding_window_view(np.pad(rows, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        return gelu(np.einsum("tik,oik->to", taps, tensors[f"{name}.weight"]) + tensors[f"{name}.bias"])

    def attend(hidden, name, memory=None):
        rows = layer_norm(hidden, f"{name}_layer_norm")
        sources = (rows, *[rows if memory is None else memory] * 2)
        q, k, v = (linear(x, f"{name}.{p}_proj").reshape(len(x), -1, 64) for p, x in zip("qkv", sources, strict=True))
        context = np.einsum("hts,shd->thd", softmax(np.einsum("thd,shd->hts", q, k) / 8, axis=2), v)
        return hidden + linear(context.reshape(len(rows), -1), f"{name}.out_proj")

    def feed_forward(hidden, name):
        return hidden + linear(
            gelu(linear(layer_norm(hidden, f"{name}.final_layer_norm"), f"{name}.fc1")), f"{name}.fc2"
        )

    frames = [convolution(convolution(mel, "encoder.conv1", 1), "encoder.conv2", 2)]
    hidden = frames[0] + tensors["encoder.embed_positions.weight"][: len(frames[0])]
    for name in (f"encoder.layers.{layer}" for layer in range(LAYER_COUNT)):
        frames.append(hidden := feed_forward(attend(hidden, f"{name}.self_attn"), name))
    memory, tokens = (
        layer_norm(hidden, "encoder.layer_norm")[span],
        tensors["decoder.embed_tokens.weight"][START_OF_TRANSCRIPT_TOKEN:],
    )
    hidden = tokens[:1] + tensors["decoder.embed_positions.weight"][:1]
    for name in (f"decoder.layers.{layer}" for layer in range(LAYER_COUNT)):
        hidden = feed_forward(attend(attend(hidden, f"{name}.self_attn"), f"{name}.encoder_attn", memory), name)
    return frames, tokens[1:] @ layer_norm(hidden, "decoder.layer_norm")[0]


@pytest.mark.parametrize("seconds", [1.0, 1.01])
def test_graph_matches_reference_for_even_and_odd_lengths(tiny_weights, seconds):
    speech = synthesize_speech(seconds=seconds)
    frames, logits = run_reference_whisper(compute_log_mel(speech, SAMPLE_RATE))
    for layer_count in range(1, LAYER_COUNT + 1):
        actual = WhisperEncoder(tiny_weights, layer_count).compute_hidden_states(speech, SAMPLE_RATE)
        assert compute_relative_error(actual, frames[layer_count]) < 0.03
    actual = compute_logits(WhisperLanguageDetector(tiny_weights), compute_log_mel(speech, SAMPLE_RATE))
    assert compute_relative_error(actual, logits) < 0.05


def test_each_span_is_decoded_from_its_own_frames(tiny_weights):
    speech = np.concatenate([synthesize_speech(seconds=1, language=code) for code in ("en", "es")])
    mel = compute_log_mel(speech, SAMPLE_RATE)
    outputs = WhisperLanguageDetector(tiny_weights).detect_language(mel, [(0, 200), (0, 20), (170, 200)])
    expected = [run_reference_whisper(mel, span)[1] for span in (slice(100), slice(10), slice(85, 100))]
    errors = np.array([[compute_relative_error(output.logits, logits) for logits in expected] for output in outputs])
    assert errors.diagonal().max() < min(0.05, errors[~np.eye(3, dtype=bool)].min())


def test_layer_count_above_model_depth_is_rejected(tiny_weights):
    with pytest.raises(RecipeError, match="has 2 encoder layers"):
        WhisperEncoder(tiny_weights, LAYER_COUNT + 1)


def test_concurrent_calls_match_sequential_calls(tiny_weights):
    detector = WhisperLanguageDetector(tiny_weights)
    mels = [
        compute_log_mel(synthesize_speech(utterance_index=index, seconds=1 + index / 10), SAMPLE_RATE)
        for index in range(8)
    ]
    with ThreadPoolExecutor(4) as pool:
        concurrent_logits = list(pool.map(lambda mel: compute_logits(detector, mel), mels))
    np.testing.assert_array_equal(concurrent_logits, [compute_logits(detector, mel) for mel in mels])


def test_int8_matmul_does_not_saturate_at_maximum_values():
    graph, ones = GraphBuilder(), np.ones((128, 128), np.float32)
    model = graph.to_bytes("rows", {"sums": graph.add_quantized_linear("rows", ones)})
    np.testing.assert_allclose(session.open_session(model).run(None, {"rows": ones})[0], 128, rtol=1e-4)


def test_mlp_sessions_of_same_shape_do_not_share_weights():
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((5, 32), np.float32)
    for weight in rng.standard_normal((2, 16, 32), np.float32):
        actual = open_mlp_session([(QuantizedArray.from_values(weight), weight[:, 0])]).run(None, {"frames": frames})[0]
        assert compute_relative_error(actual, np.maximum(frames @ weight.T + weight[:, 0], 0)) < 0.03


def test_graph_is_cached_and_rebuilt_if_corrupt(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENVOX_CACHE_DIR", str(tmp_path))
    builds = []

    def build_graph():
        builds.append(graph := GraphBuilder())
        return graph.to_bytes("rows", {"doubled": graph.add_node("Add", "rows", "rows")})

    session.open_cached_session("double", build_graph)
    session.open_cached_session("double", build_graph)
    assert len(builds) == 1
    (path,) = tmp_path.glob("graphs/double*")
    path.write_bytes(path.read_bytes()[:20])
    assert session.open_cached_session("double", build_graph).run(None, {"rows": np.ones(1, np.float32)})[0] == 2


def test_log_mel_ignores_level_and_offset_and_matches_upsampled_speech():
    speech = soxr.resample(soxr.resample(synthesize_speech(seconds=2), SAMPLE_RATE, 7000), 7000, SAMPLE_RATE)
    mel = compute_log_mel(speech, SAMPLE_RATE)
    np.testing.assert_allclose(compute_log_mel(speech / 100 + 0.001, SAMPLE_RATE), mel, atol=0.002)
    assert np.abs(compute_log_mel(soxr.resample(speech, SAMPLE_RATE, 16000), 16000) - mel)[2:-2].mean() < 0.002


@pytest.mark.external
def test_real_weights_match_transformers():
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    from safetensors.torch import load_file
    from transformers.models.whisper.tokenization_whisper import LANGUAGES as REFERENCE_CODES

    assert tuple(REFERENCE_CODES)[:99] == LANGUAGE_CODES
    speech = synthesize_speech(seconds=4, sample_rate=16000)
    speech = (speech - speech.mean()) / speech.std() * TARGET_RMS
    expected_mel = transformers.WhisperFeatureExtractor()(speech, sampling_rate=16000).input_features[0].T[:424]
    mel = append_silence(compute_log_mel(speech, 16000), 0.24)
    boundary_frames = [399, 400, 401]  # transformers pads with zeros here, and compute_log_mel reflects
    np.testing.assert_allclose(
        np.delete(mel, boundary_frames, 0), np.delete(expected_mel, boundary_frames, 0), atol=0.002
    )

    sizes = {f"{module}_{name}": size for module in ("encoder", "decoder") for name, size in WHISPER_BASE_SIZES.items()}
    model = transformers.WhisperModel(transformers.WhisperConfig(d_model=512, max_source_positions=200, **sizes)).eval()
    state = {name.removeprefix("model."): tensor for name, tensor in load_file(fetch_weights(WHISPER_BASE)).items()}
    state["encoder.embed_positions.weight"] = state["encoder.embed_positions.weight"][:200]
    model.load_state_dict(state)
    layer_outputs = []
    for layer in model.encoder.layers:
        layer.register_forward_hook(lambda _, __, output: layer_outputs.append(output[0].reshape(200, 512).numpy()))
    with torch.no_grad():
        features = torch.tensor(mel[:400].T[None])
        decoder_state = model(
            features, decoder_input_ids=torch.tensor([[START_OF_TRANSCRIPT_TOKEN]])
        ).last_hidden_state[0, 0]
        logits = (state["decoder.embed_tokens.weight"][START_OF_TRANSCRIPT_TOKEN + 1 :][:99] @ decoder_state).numpy()

    for layer_count in (2, 6):
        actual, expected = (
            WhisperEncoder(WHISPER_BASE, layer_count).compute_hidden_states(speech, 16000),
            layer_outputs[layer_count - 1],
        )
        assert np.median([compute_relative_error(*pair) for pair in zip(actual, expected, strict=True)]) < 0.15
    actual = compute_logits(WhisperLanguageDetector(WHISPER_BASE), mel[:400])
    assert np.corrcoef(actual, logits)[0, 1] > 0.98
