"""The component that runs any speaker-embedding network in ONNX, on the waveform or on Kaldi filterbank features.

A model from a path is copied into the bundle, so the bundle is self-contained. A model from Hugging Face is named by
its hash, and downloaded like any other weights.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator, model_validator

from eigenvox.engine.arrays import Floats, length_normalize
from eigenvox.engine.audio.resampling import resample
from eigenvox.engine.bundle.parameters import Key
from eigenvox.engine.errors import RecipeError
from eigenvox.engine.extractors.component import Component, dump_non_default
from eigenvox.engine.extractors.voiceprint import AccumulatedStats
from eigenvox.engine.features.filterbank import FilterbankOptions, compute_filterbank
from eigenvox.engine.features.spectrum import normalize_rms
from eigenvox.engine.options import Options
from eigenvox.engine.runtime.session import open_session
from eigenvox.engine.runtime.weights import (
    FILE_PATTERN,
    REPO_PATTERN,
    SHA256_PATTERN,
    Weights,
    fetch_weights,
    find_local_weights,
    resolve_sha256,
)

VALIDATION_SECONDS = (1, 3)


class OnnxOptions(Options):
    path: str | None = None
    repo: str | None = Field(None, pattern=REPO_PATTERN)
    file: str | None = Field(None, pattern=FILE_PATTERN)
    sha256: str | None = Field(None, pattern=SHA256_PATTERN)  # training fills it in
    revision: str | None = Field(None, pattern=FILE_PATTERN, exclude_if=lambda revision: revision is None)

    sample_rate: int = Field(16000, ge=8000, le=48000)
    level_db: float = Field(-26, le=0)  # the RMS level that speech is scaled to, in dBFS
    scale: float = Field(1, gt=0)  # the sample value that the model expects at full scale
    # shorter speech is repeated
    min_seconds: float = Field(
        1, ge=0.25, le=30, validation_alias="shortest_seconds", serialization_alias="shortest_seconds"
    )
    filterbank: FilterbankOptions | None = None  # without it, the model takes the waveform
    layout: Literal["frames_first", "bins_first"] = "frames_first"
    input: str | None = None  # by default the first
    length_input: str | None = None  # for a model that also takes the number of frames or samples
    output: str | None = None  # by default the first

    @field_validator("path")
    @classmethod
    def _resolve_relative_to_recipe(cls, path: str | None, info: ValidationInfo) -> str | None:
        return str(info.context["directory"] / Path(path).expanduser()) if path and info.context else path

    @model_validator(mode="after")
    def _validate_source_and_filterbank(self) -> Self:
        if not (bool(self.repo) == bool(self.file) != bool(self.path)):
            raise ValueError("give either path, or repo and file")
        filterbank_options = self.filterbank
        if (
            filterbank_options
            and not filterbank_options.low_hz
            < filterbank_options.resolve_high_hz(self.sample_rate)
            <= self.sample_rate / 2
        ):
            raise ValueError("the filterbank's high_hz must lie between its low_hz and half of sample_rate")
        return self

    @property
    def weights(self) -> Weights:
        return Weights.model_validate(self.model_dump(include=set(Weights.model_fields)))


@dataclass(frozen=True, eq=False)
class OnnxEmbedding(Component):
    part_names = ("onnx",)

    options: OnnxOptions
    model: Annotated[NDArray[np.uint8] | None, Key("onnx_model")] = None  # the file, if the bundle contains it

    @classmethod
    def load_model(cls, options: OnnxOptions) -> Self:
        """Read or download the model, pin its hash, and verify that it runs with `options`."""
        if options.repo and options.file:
            pinned = options.weights if options.sha256 else resolve_sha256(options.repo, options.file, options.revision)
            fetch_weights(pinned)
            component = cls(options.model_copy(update={"sha256": pinned.sha256}))
        else:
            component = cls._from_path(options, Path(options.path or ""))
        component._validate_model()
        return component

    def extract_window(self, speech: Floats, sample_rate: int) -> AccumulatedStats:
        return AccumulatedStats(
            {self.part_names[0]: self.compute_embedding(speech, sample_rate) * (len(speech) / sample_rate)}
        )

    def get_output_settings(self) -> dict[str, Any]:
        return dump_non_default(self.options, exclude={"path", "repo", "file", "revision"})

    def compute_embedding(self, speech: Floats, sample_rate: int) -> Floats:
        """Return the unit-length embedding of `speech` at `sample_rate` Hz."""
        options = self.options
        speech = resample(speech, sample_rate, options.sample_rate)
        samples = normalize_rms(speech) * np.float32(options.scale * 10 ** (options.level_db / 20))
        samples = np.resize(samples, max(len(samples), round(options.min_seconds * options.sample_rate)))
        values = compute_filterbank(samples, options.sample_rate, options.filterbank) if options.filterbank else samples

        inputs = {entry.name: entry for entry in self._session.get_inputs()}
        name = options.input or next(iter(inputs))
        model_input = values.T if options.layout == "bins_first" else values
        rank = len(inputs[name].shape) or values.ndim + 1
        input_feed: dict[str, Any] = {name: np.array(model_input, np.float32, order="C", ndmin=rank)}
        if options.length_input:
            dtype = inputs[options.length_input].type.removeprefix("tensor(").rstrip(")").replace("float", "float32")
            input_feed[options.length_input] = np.array([len(values)], dtype)
        (embedding,) = self._session.run([options.output or self._session.get_outputs()[0].name], input_feed)
        return length_normalize(embedding.ravel().astype(np.float32))

    @cached_property
    def _session(self) -> Any:
        return open_session(find_local_weights(self.options.weights) if self.model is None else self.model.tobytes())

    @classmethod
    def _from_path(cls, options: OnnxOptions, path: Path) -> Self:
        if not path.is_file():
            raise RecipeError(f"extractor.onnx.path: there is no file {path}.")
        content = path.read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        if options.sha256 not in (None, sha256):
            raise RecipeError(f"{path} has SHA-256 {sha256}, but the recipe asks for {options.sha256}.")
        return cls(options.model_copy(update={"path": path.name, "sha256": sha256}), np.frombuffer(content, np.uint8))

    def _validate_model(self) -> None:
        name, sample_rate = self.options.path or self.options.file, self.options.sample_rate
        try:
            session = self._session
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise RecipeError(f"{name} is not an ONNX model in one file that can be run here: {error}") from error
        inputs, outputs = (
            ", ".join(f"{entry.name} {entry.shape}" for entry in entries)
            for entries in (session.get_inputs(), session.get_outputs())
        )
        hint = f"It takes {inputs}, and gives {outputs}. Set [extractor.onnx] to match."
        rng = np.random.default_rng(0)
        try:
            short, long = (
                self.compute_embedding(rng.standard_normal(seconds * sample_rate, np.float32), sample_rate)
                for seconds in VALIDATION_SECONDS
            )
        except Exception as error:
            raise RecipeError(f"{name} does not run as the recipe describes it ({error}). {hint}") from error
        if short.shape != long.shape or short.size < 2 or not np.isfinite(np.stack([short, long])).all():
            raise RecipeError(f"{name} does not give one finite vector whatever the speech's length. {hint}")
