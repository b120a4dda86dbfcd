"""Synthetic galleries: random combinations of training speakers' voiceprints, with a simulated telephone channel."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from sqlalchemy import insert

from benchmarks.support.corpus import read_dataset, read_samples
from eigenvox.app.service import Service
from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.speaker_change_log import append_changes
from eigenvox.app.store.speaker_tables import enrollments, speakers, voiceprints
from eigenvox.engine.audio.resampling import TELEPHONE_SAMPLE_RATE
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.features.spectrum import normalize_rms
from eigenvox.trainer.augmentation.recipe import ChannelSimulationRecipe
from eigenvox.trainer.augmentation.telephone_channel import simulate_telephone_channel

SOURCE_SPEAKER_COUNT = 300
SOURCES_PER_VOICEPRINT = 4
BATCH_SIZE = 250


def extract_source_voiceprints(service: Service) -> list[Voiceprint]:
    """Return voiceprints of long English recordings, at most one for each speaker, with a simulated channel."""
    recordings = read_dataset("train")
    by_size = sorted((row for row in recordings if row.language == "en"), key=lambda row: row.path.stat().st_size)
    selected = list({recording.speaker: recording for recording in by_size[-10 * SOURCE_SPEAKER_COUNT :]}.values())[
        -SOURCE_SPEAKER_COUNT:
    ]
    signals = [normalize_rms(read_samples(recording)) for recording in selected]
    rng, babble = np.random.default_rng(0), np.concatenate(signals[:20])
    augmented = (simulate_telephone_channel(signal, babble, ChannelSimulationRecipe(), rng) for signal in signals)
    extracted = (
        service.speakers.system.extractor.extract([signal.astype(np.float32)], TELEPHONE_SAMPLE_RATE)
        for signal in augmented
    )
    return [voiceprint for voiceprint in extracted if voiceprint.seconds > 6]


class VoiceprintSynthesizer:
    """Adds a few real voiceprints' deviations to their mean. Unit-norm weights preserve the covariance."""

    def __init__(self, sources: Sequence[Voiceprint]) -> None:
        self._sources, self._rng = sources, np.random.default_rng(0)
        rates = [{name: total / source.seconds for name, total in source.stats.sums.items()} for source in sources]
        parts = {name: np.array([rate[name] for rate in rates], np.float32) for name in rates[0]}
        self._occupancy = parts.pop("occupancy")
        parts["first"] /= np.sqrt(self._occupancy + 1e-6)[..., None]  # equalizes the variance across Gaussians
        self._means = {name: part.mean(axis=0) for name, part in parts.items()}
        self._deviations = {name: part - self._means[name] for name, part in parts.items()}

    def draw_voiceprint(self) -> Voiceprint:
        selected = self._rng.choice(len(self._sources), SOURCES_PER_VOICEPRINT, replace=False)
        weights = self._rng.standard_normal(SOURCES_PER_VOICEPRINT, np.float32)
        weights /= np.linalg.norm(weights)
        rates = {
            name: mean + np.tensordot(weights, self._deviations[name][selected], 1)
            for name, mean in self._means.items()
        }
        rates["occupancy"] = weights**2 @ self._occupancy[selected]
        rates["first"] *= np.sqrt(rates["occupancy"])[:, None]
        quality = self._sources[selected[0]].quality
        return Voiceprint(
            AccumulatedStats({name: rate * quality.speech_seconds for name, rate in rates.items()}), quality
        )


def insert_synthetic_speakers(service: Service, synthesizer: VoiceprintSynthesizer, indices: range) -> None:
    """Insert one speaker, `synthetic-INDEX`, for each of `indices`."""
    for batch in batched(indices, BATCH_SIZE, strict=False):
        _insert_speakers(service, {f"synthetic-{index}": synthesizer.draw_voiceprint() for index in batch})


def _insert_speakers(service: Service, voiceprint_by_id: dict[str, Voiceprint]) -> None:
    """Insert the rows that enrollment would write, in one transaction."""
    models, created = service.speakers.models, {"created_at": get_utc_now()}
    voiceprint_rows = [
        {"enrollment_id": speaker_id, "speech_seconds": voiceprint.seconds, "content": voiceprint.to_bytes()}
        for speaker_id, voiceprint in voiceprint_by_id.items()
    ]
    with service.database.begin_write() as connection:
        connection.execute(
            insert(speakers).values(last_used_at=get_utc_now(), **created),
            [{"id": speaker_id} for speaker_id in voiceprint_by_id],
        )
        enrollment_rows = [{"id": speaker_id, "speaker_id": speaker_id} for speaker_id in voiceprint_by_id]
        connection.execute(insert(enrollments).values(audio_digest="synthetic", **created), enrollment_rows)
        connection.execute(insert(voiceprints).values(extractor=models.extractor_fingerprint), voiceprint_rows)
        models.replace_models(
            connection, {speaker_id: [voiceprint] for speaker_id, voiceprint in voiceprint_by_id.items()}
        )
        append_changes(connection, list(voiceprint_by_id))
