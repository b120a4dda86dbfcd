"""The credits of the starters, and the default starter on real speech."""

import os
from pathlib import Path

import numpy as np
import pytest

from eigenvox.app.results import BundleInfo
from eigenvox.engine.audio.decode import decode_audio
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.language.routing import Router
from eigenvox.engine.loading import load_language_system
from eigenvox.trainer.data.manifest import read_manifest


@pytest.mark.parametrize(
    ("starter", "networks"),
    [
        ("language-gmm", []),
        ("language-whisper-base", ["Whisper base"]),
        ("language-whisper-cascade", ["Whisper base", "Whisper small"]),
        ("speaker-campplus", ["CAM++ from 3D-Speaker"]),
    ],
)
def test_card_credits_each_pretrained_network_once(starter, networks):
    credits = BundleInfo.from_header(Bundle.load(starter).header).credits
    actual = [credit.partition(" (")[0] for credit in credits if credit.startswith("Pretrained network")]
    assert actual == [f"Pretrained network: {network}" for network in networks]


@pytest.mark.external
def test_english_prompt_does_not_route_a_spanish_caller():
    corpus_directory = Path(os.environ.get("EIGENVOX_CORPUS") or pytest.skip("EIGENVOX_CORPUS is not set"))
    recordings = read_manifest(corpus_directory / "language-calibration.csv", "language")
    system = load_language_system(Bundle.load("language-whisper-base"))
    prompts, callers = (
        [decode_audio(row.path, row.decode_options) for row in recordings if row.language == code][:8]
        for code in ("en", "es")
    )
    rate = prompts[0].sample_rate
    calls = (
        np.r_[prompt.read_samples()[: 7 * rate], caller.read_samples()[: 5 * rate]]
        for prompt, caller in zip(prompts, callers, strict=True)
    )
    voiceprints = [system.extractor.extract([samples], rate) for samples in calls]

    def list_routes(**settings):
        router = Router(routes={"en": "english", "es": "spanish"}, **settings)
        return [system.identify(voiceprint, router).route for voiceprint in voiceprints]

    assert "english" in list_routes(prompt_language=None)
    assert "english" not in list_routes()
    assert list_routes().count("spanish") >= 4  # the others get the fallback
