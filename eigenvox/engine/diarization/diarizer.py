"""The extractor that diarizes a recording, and computes one voiceprint per voice."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from eigenvox.engine.arrays import Floats
from eigenvox.engine.audio.decode import Audio
from eigenvox.engine.diarization.selection import VoiceSelection
from eigenvox.engine.diarization.tracker import SpeechFrames, VoiceTracker
from eigenvox.engine.extractors.online_extractor import Extractor, OnlineExtractor, PreprocessingOptions
from eigenvox.engine.extractors.voiceprint import AccumulatedStats, Turn, Voice, Voiceprint
from eigenvox.engine.extractors.windows import WindowFunction, Windowing
from eigenvox.engine.quality import Quality
from eigenvox.engine.replay.fingerprint import AcousticFingerprint
from eigenvox.engine.speaker.diarization_results import DiarizationResult
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.vad.streaming import SpeechChunk


@dataclass(frozen=True, eq=False)
class Diarizer(Extractor):
    """The extractor of `system`, whose voiceprints also hold the `voices` in `selection`.

    A recording with one voice gets the statistics that `system.extractor` gives.
    """

    system: SpeakerSystem
    selection: VoiceSelection = field(default_factory=VoiceSelection)

    @property
    def preprocessing(self) -> PreprocessingOptions:
        return self.system.extractor.preprocessing

    @property
    def update_interval_ratio(self) -> float:
        return self.system.extractor.update_interval_ratio

    def extract_window(self, speech: Floats) -> AccumulatedStats:
        return self.system.extractor.extract_window(speech)

    def get_window_functions(self) -> list[tuple[Windowing, WindowFunction]]:
        return self.system.extractor.get_window_functions()

    def create_stream(self, sample_rate: int) -> OnlineExtractor:
        return _OnlineDiarizer(self, sample_rate)

    def extract_from_audio(self, audio: Audio, blocks: Iterable[Floats] | None = None) -> Voiceprint:
        """Turns count from the beginning of the file. Raises AudioError if no voice has `selection.speaker_index`."""
        voiceprint = Extractor.extract_from_audio(Diarizer(self.system), audio, blocks)
        voices = tuple(
            replace(voice, turns=tuple(Turn(start + audio.start, end + audio.start) for start, end in voice.turns))
            for voice in voiceprint.voices
        )
        return self.select_voices(replace(voiceprint, voices=voices))

    def select_voices(self, voiceprint: Voiceprint) -> Voiceprint:
        """Apply `selection` to a finished `voiceprint`. Raises AudioError if no voice has its `speaker_index`."""
        self.selection.require_index(voiceprint)
        return self.selection.select_voices(self.system, voiceprint)

    def diarize(self, voiceprint: Voiceprint) -> DiarizationResult:
        """List the voices of `voiceprint`, which was extracted without a selection, and mark the excluded ones."""
        voices = voiceprint.list_voices()
        return DiarizationResult.from_voices(voices, self.selection.match_excluded(self.system, voices))


class _OnlineDiarizer(OnlineExtractor):
    def __init__(self, diarizer: Diarizer, sample_rate: int) -> None:
        super().__init__(diarizer, sample_rate)
        self._diarizer = diarizer
        self._tracker = VoiceTracker(diarizer.system, has_wideband=self._wideband is not None)
        self._fingerprints: list[AcousticFingerprint] = []  # one for each VAD block
        self._is_interim = True

    def finalize(self) -> Voiceprint:
        self._is_interim = False
        return super().finalize()

    def _accumulate(self, chunk: SpeechChunk) -> None:
        self._tracker.append(self._get_speech(chunk), self._measure_quality(self._frame_stats))
        self._fingerprints.append(self._compute_fingerprint(chunk))

    def _compute_voiceprint(self, pending: SpeechChunk, quality: Quality, omitted_seconds: float) -> Voiceprint:
        fingerprint = AcousticFingerprint.merge([*self._fingerprints, self._compute_fingerprint(pending)])
        voices = self._tracker.compute_voices(self._get_speech(pending), quality, omitted_seconds)
        voiceprint = Voiceprint.from_voices([_add_fingerprint(voice, fingerprint) for voice in voices], quality)
        return self._diarizer.selection.select_voices(self._diarizer.system, voiceprint, self._is_interim)

    def _compute_fingerprint(self, chunk: SpeechChunk) -> AcousticFingerprint:
        sample_rate = self._diarizer.preprocessing.sample_rate
        return AcousticFingerprint.from_speech(chunk.samples, chunk.frame_indices, sample_rate)

    def _get_speech(self, chunk: SpeechChunk) -> SpeechFrames:
        return SpeechFrames(chunk.samples, self._get_wideband(chunk), chunk.frame_indices)


def _add_fingerprint(voice: Voice, fingerprint: AcousticFingerprint) -> Voice:
    """Return `voice` with the part of the recording's `fingerprint` that lies in its turns."""
    voiceprint = replace(voice.voiceprint, acoustic_fingerprint=fingerprint.select_intervals(voice.turns))
    return replace(voice, voiceprint=voiceprint)
