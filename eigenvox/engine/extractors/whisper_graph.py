"""Builds Whisper (Radford et al. 2022) as an int8 ONNX graph, from a checkpoint in the Hugging Face layout.

    T  encoder frames, 50 per second     D  model width     H  attention heads, of 64 dimensions each
    S  spans of frames

The encoder takes unpadded speech, and truncates its positional embeddings to match. The decoder runs one step from the
start-of-transcript token, which predicts the language token.
"""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.extractors.whisper_languages import LANGUAGE_CODES, START_OF_TRANSCRIPT_TOKEN
from eigenvox.engine.runtime.graph import CONTRIB_DOMAIN, GraphBuilder

HEAD_DIMENSION = 64
MIN_ACTIVATION_SCALE = 0.5
SLICE_END = 2**31 - 1  # an ONNX Slice end index that means the end of the axis


def build_encoder_graph(checkpoint: Path, layer_count: int) -> bytes:
    """Return a model from `mel` [2T, 80] to `frames` [1, T, D], the output of encoder layer number `layer_count`."""
    builder = _WhisperGraphBuilder(checkpoint)
    if layer_count > (available_count := builder.count_layers("encoder")):
        raise RecipeError(f"This Whisper has {available_count} encoder layers, and the recipe requires {layer_count}.")
    return builder.graph.to_bytes("mel", {"frames": builder.add_encoder(layer_count)[-1]})


def build_language_graph(checkpoint: Path) -> bytes:
    """Return a model from `mel` [2T, 80] to `logits` [S, languages], and to `encoder` and `decoder` [S, layers, D].

    The encoder runs once. Each row of the input `pooling` [S, 1, T] is uniform over one span of frames, and sums to 1.
    Its encoder states are averaged over that span, and its decoder step attends only to that span.
    """
    builder = _WhisperGraphBuilder(checkpoint)
    op = builder.graph.add_node
    encoder_states = builder.add_encoder(builder.count_layers("encoder"))
    decoder_states, logits = builder.add_decoder_step(encoder_states[-1], op("Log", "pooling"))
    means = [op("MatMul", "pooling", op("Squeeze", builder.add_layer_norm(state), [0])) for state in encoder_states]
    outputs = {
        "logits": logits,
        "encoder": op("Concat", *means, axis=1),
        "decoder": op("Concat", *decoder_states, axis=1),
    }
    return builder.graph.to_bytes("mel", outputs, ["pooling"])


class _WhisperGraphBuilder:
    """The `add_` methods take and return ONNX tensor names. A `prefix` is a module's name in the checkpoint."""

    def __init__(self, checkpoint: Path) -> None:
        self.graph = GraphBuilder()
        safe_open: Any = safetensors.safe_open  # its methods are untyped
        self._checkpoint = safe_open(checkpoint, "numpy")
        self._tensor_names = set(self._checkpoint.keys())
        self._width = len(self._read_tensor("encoder.conv1.bias"))
        self._head_count = self._width // HEAD_DIMENSION

    def count_layers(self, prefix: str) -> int:
        return sum(name.startswith(f"model.{prefix}.") and name.endswith(".fc1.weight") for name in self._tensor_names)

    def add_encoder(self, layer_count: int) -> list[str]:
        """Return the output [1, T, D] of each of the first `layer_count` layers."""
        op = self.graph.add_node
        features = self._add_convolution(self._add_convolution("mel", "encoder.conv1", 1), "encoder.conv2", 2)
        frame_count = op("Shape", features, end=1)
        positions = op("Slice", self._read_tensor("encoder.embed_positions.weight"), [0], frame_count)
        hidden = op("Add", op("Unsqueeze", features, [0]), positions)
        states = []
        for layer_index in range(layer_count):
            prefix = f"encoder.layers.{layer_index}"
            hidden = self._add_feed_forward(self._add_self_attention(hidden, prefix), prefix)
            states.append(hidden)
        return states

    def add_decoder_step(self, encoder_output: str, attention_bias: str) -> tuple[list[str], str]:
        """Return each decoder layer's normalized output [S, 1, D] and the logits, given `attention_bias` [S, 1, T]."""
        op = self.graph.add_node
        gamma, beta = self._read_affine("encoder.layer_norm")
        memory = op("Squeeze", op("LayerNormalization", encoder_output, gamma, beta), [0])
        start = START_OF_TRANSCRIPT_TOKEN
        embedding_table = self._checkpoint.get_slice("model.decoder.embed_tokens.weight")
        embeddings = embedding_table[start : start + 1 + len(LANGUAGE_CODES)].astype(np.float32)
        hidden = op("Identity", embeddings[:1] + self._read_tensor("decoder.embed_positions.weight")[:1])
        states = []
        for layer_index in range(self.count_layers("decoder")):
            prefix = f"decoder.layers.{layer_index}"
            hidden = self._add_single_token_attention(hidden, prefix)
            hidden = self._add_cross_attention(hidden, memory, attention_bias, prefix)
            hidden = self._add_feed_forward(hidden, prefix)
            states.append(self.add_layer_norm(hidden))
        gamma, beta = self._read_affine("decoder.layer_norm")
        return states, op("Gemm", op("Flatten", states[-1]), embeddings[1:] * gamma, embeddings[1:] @ beta, transB=1)

    def add_layer_norm(self, hidden: str) -> str:
        """Normalize without the affine transform, which `_fold_layer_norm` folds into the next linear layer."""
        return self.graph.add_node("LayerNormalization", hidden, np.ones(self._width, np.float32))

    def _add_convolution(self, frames: str, prefix: str, stride: int) -> str:
        """Concatenate the inputs of the three kernel taps (im2col), so that the convolution is one matrix product."""
        op = self.graph.add_node
        weight, bias = self._read_affine(prefix)
        padded = op("Pad", frames, [1, 0, 1, 0])
        taps = [op("Slice", padded, [tap], [tap - 2 or SLICE_END], [0], [stride]) for tap in range(3)]
        matrix = weight.transpose(0, 2, 1).reshape(len(weight), -1)
        return op(
            "Gelu", self.graph.add_quantized_linear(op("Concat", *taps, axis=1), matrix, bias), domain=CONTRIB_DOMAIN
        )

    def _add_self_attention(self, hidden: str, prefix: str) -> str:
        op, linear = self.graph.add_node, self.graph.add_quantized_linear
        normalized, attention = self.add_layer_norm(hidden), f"{prefix}.self_attn"
        projections = [
            linear(normalized, *self._fold_layer_norm(f"{attention}_layer_norm", f"{attention}.{name}_proj"))
            for name in "qkv"
        ]
        context = op("MultiHeadAttention", *projections, num_heads=self._head_count, domain=CONTRIB_DOMAIN)
        return op("Add", hidden, linear(context, *self._read_affine(f"{attention}.out_proj")))

    def _add_feed_forward(self, hidden: str, prefix: str) -> str:
        op, linear = self.graph.add_node, self.graph.add_quantized_linear
        weight, bias = self._fold_layer_norm(f"{prefix}.final_layer_norm", f"{prefix}.fc1")
        activations = op("Gelu", linear(self.add_layer_norm(hidden), weight, bias), domain=CONTRIB_DOMAIN)
        # Each frame is quantized with its own scale. A few outlier frames are thirty times larger than the others,
        # which a shared scale would round to zero.
        scales = op("Max", op("ReduceMax", activations, axes=[-1]), np.array(MIN_ACTIVATION_SCALE, np.float32))
        weight, bias = self._read_affine(f"{prefix}.fc2")
        return op("Add", op("Add", hidden, bias), op("Mul", linear(op("Div", activations, scales), weight), scales))

    def _add_single_token_attention(self, hidden: str, prefix: str) -> str:
        """Self-attention over one token has weight 1, so the value and output projections fold into one matrix."""
        attention = f"{prefix}.self_attn"
        value_weight, value_bias = self._fold_layer_norm(f"{attention}_layer_norm", f"{attention}.v_proj")
        output_weight, output_bias = self._read_affine(f"{attention}.out_proj")
        weight, bias = output_weight @ value_weight, output_weight @ value_bias + output_bias
        return self.graph.add_node(
            "Add", hidden, self.graph.add_quantized_linear(self.add_layer_norm(hidden), weight, bias)
        )

    def _add_cross_attention(self, hidden: str, memory: str, attention_bias: str, prefix: str) -> str:
        """With one query, q (M K')' = (q K) M' and p (M V') = (p M) V', so the memory M [T, D] is never projected."""
        op, linear = self.graph.add_node, self.graph.add_quantized_linear
        head_mask = np.repeat(np.eye(self._head_count, dtype=np.float32), HEAD_DIMENSION, axis=1)  # [H, D]
        attention = f"{prefix}.encoder_attn"
        weight, bias = self._fold_layer_norm(f"{attention}_layer_norm", f"{attention}.q_proj")
        query = linear(self.add_layer_norm(hidden), weight, bias)
        head_queries = linear(op("Mul", query, head_mask), self._read_tensor(f"{attention}.k_proj.weight").T)
        scores = op("FusedMatMul", head_queries, memory, transB=1, alpha=HEAD_DIMENSION**-0.5, domain=CONTRIB_DOMAIN)
        probabilities = op("Softmax", op("Add", scores, attention_bias))  # [S, H, T]
        values = linear(op("MatMul", probabilities, memory), *self._read_affine(f"{attention}.v_proj"))
        context = op("ReduceSum", op("Mul", values, head_mask), [1])
        return op("Add", hidden, linear(context, *self._read_affine(f"{attention}.out_proj")))

    def _fold_layer_norm(self, norm_prefix: str, linear_prefix: str) -> tuple[Floats, Floats]:
        """Return a linear layer's weight and bias, combined with the affine transform of the preceding layer norm."""
        (gamma, beta), (weight, bias) = self._read_affine(norm_prefix), self._read_affine(linear_prefix)
        return weight * gamma, bias + weight @ beta

    def _read_affine(self, prefix: str) -> tuple[Floats, Floats]:
        weight = self._read_tensor(f"{prefix}.weight")
        has_bias = f"model.{prefix}.bias" in self._tensor_names
        return weight, self._read_tensor(f"{prefix}.bias") if has_bias else np.zeros(len(weight), np.float32)

    def _read_tensor(self, name: str) -> Floats:
        tensor: Floats = self._checkpoint.get_tensor(f"model.{name}").astype(np.float32, copy=False)
        return tensor
