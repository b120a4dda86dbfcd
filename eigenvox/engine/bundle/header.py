"""The JSON header of a bundle file. The field names are part of the format."""

from typing import Any, Literal

from pydantic import BaseModel

FORMAT = 2

type Task = Literal["speaker", "language"]


class Measurement(BaseModel):
    data: str
    seconds: float | None = None
    figures: dict[str, float]


class ModelCard(BaseModel):
    """The model card: a bundle's training data, credits and measured error."""

    trained_on: str = ""
    calibrated_on: str = ""
    credits: list[str] = []
    measured: list[Measurement] = []
    seen_speakers: list[str] = []  # the hashed id of every speaker in training or calibration


class Header(BaseModel):
    format: int = FORMAT
    task: Task
    name: str
    recipe: dict[str, Any]
    card: ModelCard
    extractor_fingerprint: str  # equal fingerprints give interchangeable voiceprints
    fingerprint: str  # equal fingerprints give equal scores
    # Of a speaker extractor, by component name. Equal fingerprints give interchangeable voiceprint parts.
    component_fingerprints: dict[str, str] = {}

    def can_read_components(self, component_fingerprints: dict[str, str]) -> bool:
        """Return whether a voiceprint with `component_fingerprints` has every part that this bundle reads."""
        required = self.component_fingerprints
        return bool(required) and required.items() <= component_fingerprints.items()
