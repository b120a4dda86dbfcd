"""One extractor for several speaker bundles: one decoding, one VAD pass and one run of each distinct component.

The first bundle's parts keep their names. A component that only other bundles have adds its parts under
`COMPONENT_FINGERPRINT:part`, so that two UBMs do not collide. It reads the speech that the first bundle's VAD selects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import soxr

from eigenvox.engine.arrays import Arrays, Floats
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Voiceprint
from eigenvox.engine.extractors.windows import WindowFunction, Windowing
from eigenvox.engine.speaker.extractor import SpeakerExtractor
from eigenvox.engine.speaker.system import SpeakerSystem

SEPARATOR = ":"
MAX_WINDOW_SECONDS = 60  # bounds the work of a stream for a bundle that extracts whole recordings


@dataclass(frozen=True)
class PartSelector:
    """Converts a voiceprint of the shared extractor to one bundle's own."""

    _prefixes: frozenset[str]  # of the bundle's components that the first bundle lacks
    _needs_frames: bool  # which a stored call does not have

    def has_parts(self, voiceprint: Voiceprint) -> bool:
        """Return False if `voiceprint` has speech, but lacks a part that the bundle reads."""
        prefixes = {name.rpartition(SEPARATOR)[0] for name in voiceprint.stats.sums}
        has_frames = bool(voiceprint.stats.frame_features) or not self._needs_frames
        return not voiceprint.has_enough_speech or (self._prefixes <= prefixes and has_frames)

    def select_parts(self, voiceprint: Voiceprint) -> Voiceprint:
        stats = voiceprint.stats
        return replace(
            voiceprint,
            stats=replace(stats, sums=self._rename(stats.sums), frame_features=self._rename(stats.frame_features)),
            voices=tuple(replace(voice, voiceprint=self.select_parts(voice.voiceprint)) for voice in voiceprint.voices),
        )

    def _rename(self, parts: Arrays) -> Arrays:
        renamed = {name: part for name, part in parts.items() if SEPARATOR not in name}
        for name, part in parts.items():
            prefix, _, own_name = name.rpartition(SEPARATOR)
            if prefix in self._prefixes:
                renamed[own_name] = part
        return renamed


def share_extractor(systems: Sequence[SpeakerSystem]) -> tuple[SpeakerSystem, list[PartSelector]]:
    """Return the first of `systems` with an extractor that serves them all, and the selector of each system."""
    first = systems[0]
    additional: dict[str, SpeakerExtractor] = {}
    selectors = []
    for system in systems:
        prefixes = set()
        needs_frames = system.extractor.keep_frames and not first.extractor.keep_frames
        for name, fingerprint in system.bundle.header.component_fingerprints.items():
            if needs_frames or first.bundle.header.component_fingerprints.get(name) != fingerprint:
                prefixes.add(fingerprint)
                if needs_frames or fingerprint not in additional:
                    additional[fingerprint] = system.extractor.select_components([name])
        selectors.append(PartSelector(frozenset(prefixes), needs_frames))
    if not additional:
        return first, selectors
    own = first.extractor
    extractor = _SharedExtractor(own.preprocessing, own.components, own.keep_frames, tuple(additional.items()))
    return replace(first, extractor=extractor), selectors


@dataclass(frozen=True, eq=False)
class _SharedExtractor(SpeakerExtractor):
    additional: tuple[tuple[str, SpeakerExtractor], ...] = ()  # each prefix, with an extractor of one component

    @property
    def update_interval_ratio(self) -> float:
        return max(super().update_interval_ratio, *(other.update_interval_ratio for _, other in self.additional))

    def get_window_functions(self) -> list[tuple[Windowing, WindowFunction]]:
        """The first bundle's functions stay last, where a stream reads the window length that schedules its scores."""
        additional_functions = [
            self._adapt_function(prefix, other.preprocessing.sample_rate, *other.get_window_functions()[-1])
            for prefix, other in self.additional
        ]
        return additional_functions + super().get_window_functions()

    def _adapt_function(
        self, prefix: str, own_rate: int, windowing: Windowing, extract_window: WindowFunction
    ) -> tuple[Windowing, WindowFunction]:
        """Add `prefix` to the part names of `extract_window`, whose bundle runs at `own_rate` Hz."""

        def extract_with_prefix(speech: Floats, sample_rate: int) -> AccumulatedStats:
            rate = max(sample_rate, own_rate) if windowing.is_wideband else own_rate
            stats = extract_window(speech if rate == sample_rate else soxr.resample(speech, sample_rate, rate), rate)
            sums, frame_features = (
                {f"{prefix}{SEPARATOR}{name}": part for name, part in parts.items()}
                for parts in (stats.sums, stats.frame_features)
            )
            return AccumulatedStats(sums, frame_features)

        is_wideband = windowing.is_wideband or own_rate > self.preprocessing.sample_rate
        return replace(
            windowing, seconds=windowing.seconds or MAX_WINDOW_SECONDS, is_wideband=is_wideband
        ), extract_with_prefix
