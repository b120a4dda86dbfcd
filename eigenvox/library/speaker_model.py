"""Speaker verification in this process, without a server or a store."""

import logging
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypedDict, Unpack

from eigenvox.engine.audio.decode_options import DecodeOptions, Encoding
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.diarization.diarizer import Diarizer
from eigenvox.engine.diarization.selection import VoiceSelection
from eigenvox.engine.errors import AudioError
from eigenvox.engine.extractors import voiceprint as engine
from eigenvox.engine.loading import load_default_speaker_system, load_speaker_system
from eigenvox.engine.quality import Condition
from eigenvox.engine.runtime.weights import ProgressCallback
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.diarization_results import DiarizationResult, require_one_voice
from eigenvox.engine.speaker.results import VerificationResult
from eigenvox.engine.speaker.system import SpeakerSystem
from eigenvox.engine.speaker.verification import verify_enrollments
from eigenvox.library.audio import AudioSource, EncodedAudio
from eigenvox.library.errors import InvalidArgumentError, VoiceprintError
from eigenvox.library.voiceprint import ExtractorIdentity, Voiceprint

log = logging.getLogger(__name__)

# One voiceprint for each speaker, or by name any number for each. Unnamed speakers are `excluded_0` and so on.
type ExcludedVoices = Voiceprint | Iterable[Voiceprint] | Mapping[str, Voiceprint | Iterable[Voiceprint]]


class VoiceOptions(TypedDict, total=False):
    """The keywords of `SpeakerModel.extract_voiceprint` that select speech."""

    start: float
    end: float | None
    exclude: ExcludedVoices
    speaker_index: int | None


class SpeakerModel:
    """A loaded speaker bundle, from `load_speaker_model`. It is immutable, and safe to share between threads.

    Attributes:
        name: The bundle's name.
        fingerprint: Equal fingerprints give equal scores. It is the `bundle` of each result.
        extractor_fingerprint: Models that share it can use each other's voiceprints.
    """

    def __init__(self, system: SpeakerSystem) -> None:
        self._system, self._header = system, system.bundle.header
        self.name = self._header.name
        self.fingerprint = self._header.fingerprint
        self.extractor_fingerprint = self._header.extractor_fingerprint

    def __repr__(self) -> str:
        return f"<SpeakerModel: {self.name} ({self.fingerprint})>"

    def extract_voiceprint(
        self,
        audio: AudioSource,
        *,
        channel: int | None = None,
        encoding: Encoding | None = None,
        sample_rate: int | None = None,
        condition: Condition | None = None,
        start: float = 0,
        end: float | None = None,
        exclude: ExcludedVoices = (),
        speaker_index: int | None = None,
    ) -> Voiceprint:
        """Return the voiceprint of the speech in `audio`. Raises AudioError if `audio` cannot be decoded.

        A voiceprint with a `quality.speaker_count` above 1 can be a test, but not an enrollment.

        Args:
            audio: A path, the bytes of a file, a binary file, or an array of [samples], [samples, channels] or
                [channels, samples].
            channel: The channel index, from 0. Required if several channels have independent speech.
            encoding: The encoding of headerless audio.
            sample_rate: The sample rate in Hz of an array or of headerless audio.
            condition: Overrides the channel condition, which is otherwise inferred from the bandwidth.
            start: The start of the segment to use, in seconds.
            end: Its end, in seconds.
            exclude: The voiceprints of voices to leave out, such as agents and prompts.
            speaker_index: Use only this voice, numbered as by `diarize`.
        """
        encoded = EncodedAudio.from_source(audio, DecodeOptions(channel, encoding, sample_rate))
        content = encoded.extract_voiceprint(self.create_diarizer(exclude, speaker_index), condition, start, end)
        return Voiceprint(content, ExtractorIdentity.from_header(self._header))

    def diarize(
        self,
        audio: AudioSource,
        *,
        channel: int | None = None,
        encoding: Encoding | None = None,
        sample_rate: int | None = None,
        condition: Condition | None = None,
        start: float = 0,
        end: float | None = None,
        exclude: ExcludedVoices = (),
    ) -> DiarizationResult:
        """Find who speaks when. The keywords are as in `extract_voiceprint`; excluded voices are listed and marked."""
        diarizer = self.create_diarizer(exclude)
        encoded = EncodedAudio.from_source(audio, DecodeOptions(channel, encoding, sample_rate))
        return diarizer.diarize(encoded.extract_voiceprint(Diarizer(self._system), condition, start, end))

    def create_diarizer(self, exclude: ExcludedVoices = (), speaker_index: int | None = None) -> Diarizer:
        """Return the engine's extractor for the keywords `exclude` and `speaker_index` of `extract_voiceprint`."""
        if not isinstance(exclude, Mapping):
            exclude = {f"excluded_{index}": voiceprint for index, voiceprint in enumerate(_wrap_in_list(exclude))}
        models = {}
        for name, voiceprints in exclude.items():
            enrollments = self._unwrap_all(voiceprints, f"exclude takes results of extract_voiceprint, unlike {name}.")
            for enrollment in enrollments:
                require_one_voice(enrollment, f"The excluded recording {name}")
                if not enrollment.has_enough_speech:
                    raise AudioError(f"The excluded recording {name} has too little speech.", "not_enough_speech")
            models[name] = self._system.enroll([enrollments])
        return Diarizer(self._system, VoiceSelection(models, speaker_index))

    def verify(
        self,
        voiceprints: Voiceprint | Iterable[Voiceprint],
        audio: AudioSource | Voiceprint,
        *,
        channel: int | None = None,
        encoding: Encoding | None = None,
        sample_rate: int | None = None,
        condition: Condition | None = None,
        prior: float = Costs.prior,
        cost_miss: float = Costs.cost_miss,
        cost_false_accept: float = Costs.cost_false_accept,
        margin: float = 0,
        **voice_options: Unpack[VoiceOptions],
    ) -> VerificationResult:
        """Decide whether the speaker of `voiceprints` is speaking in `audio`.

        Too little speech gives the `reason` `not_enough_speech`. A voiceprint from another extractor raises
        VoiceprintError. `channel`, `encoding`, `sample_rate`, `condition` and `voice_options` are as in
        `extract_voiceprint`. With several voices in `audio`, the LLR is that one of them is the speaker; several in
        one of `voiceprints` raise MultipleSpeakersError. A replay of a recording in `voiceprints` is rejected with the
        `reason` `replay_detected`.

        Args:
            voiceprints: One voiceprint for each enrollment recording of the speaker.
            audio: The test recording, or its voiceprint.
            prior: The prior probability that it is the same speaker.
            cost_miss: The cost of rejecting the true speaker.
            cost_false_accept: The cost of accepting an impostor.
            margin: Raises the threshold, in LLR units, for a site whose impostors score high.
        """
        costs = create_costs(prior, cost_miss, cost_false_accept, margin)
        enrollments = self._unwrap_all(
            voiceprints,
            "voiceprints must be one or more results of extract_voiceprint. For two recordings, use compare.",
        )
        test = self._resolve_voiceprint(audio, DecodeOptions(channel, encoding, sample_rate), condition, voice_options)
        test_content = test.unwrap(self._header)
        if self._system.extractor.keep_frames and test.has_enough_speech and not test_content.stats.frame_features:
            raise VoiceprintError(
                f"{self.name} scores the frames of the test, which a saved voiceprint lacks. Give the test's audio."
            )
        return verify_enrollments(self._system, enrollments, test_content, costs)

    def compare(
        self,
        a: AudioSource | Voiceprint,
        b: AudioSource | Voiceprint,
        *,
        channel: int | None = None,
        channel_a: int | None = None,
        channel_b: int | None = None,
        encoding: Encoding | None = None,
        sample_rate: int | None = None,
        condition: Condition | None = None,
        prior: float = Costs.prior,
        cost_miss: float = Costs.cost_miss,
        cost_false_accept: float = Costs.cost_false_accept,
        margin: float = 0,
        **voice_options: Unpack[VoiceOptions],
    ) -> VerificationResult:
        """Verify `b` against a speaker enrolled on `a` alone. Each is a recording or a voiceprint.

        `channel_a` and `channel_b` override `channel`. `speaker_index` applies to `a`. The other keywords are as in
        `verify`, and apply to both. There is no replay check: two copies of one recording have the same speaker.
        """
        options = DecodeOptions(channel, encoding, sample_rate)
        test_options = voice_options.copy()
        test_options.pop("speaker_index", None)
        enrollment, test = (
            self._resolve_voiceprint(
                source, options if override is None else replace(options, channel=override), condition, selection
            )
            for source, override, selection in ((a, channel_a, voice_options), (b, channel_b, test_options))
        )
        enrollment = replace(enrollment, _content=enrollment.unwrap(self._header).without_acoustic_fingerprint())
        return self.verify(
            enrollment, test, prior=prior, cost_miss=cost_miss, cost_false_accept=cost_false_accept, margin=margin
        )

    def _resolve_voiceprint(
        self,
        source: AudioSource | Voiceprint,
        options: DecodeOptions,
        condition: Condition | None,
        voice_options: VoiceOptions,
    ) -> Voiceprint:
        if not isinstance(source, Voiceprint):
            return self.extract_voiceprint(source, **vars(options), condition=condition, **voice_options)
        if unusable_names := voice_options.keys() - {"exclude", "speaker_index"}:
            raise InvalidArgumentError(f"{', '.join(sorted(unusable_names))} cannot be applied to a voiceprint.")
        diarizer = self.create_diarizer(voice_options.get("exclude", ()), voice_options.get("speaker_index"))
        return replace(source, _content=diarizer.select_voices(source.unwrap(self._header)))

    def _unwrap_all(
        self, voiceprints: Voiceprint | Iterable[Voiceprint], error_message: str
    ) -> list[engine.Voiceprint]:
        voiceprints = _wrap_in_list(voiceprints)
        if not voiceprints or not all(isinstance(voiceprint, Voiceprint) for voiceprint in voiceprints):
            raise InvalidArgumentError(error_message)
        return [voiceprint.unwrap(self._header) for voiceprint in voiceprints]


def _wrap_in_list(voiceprints: Voiceprint | Iterable[Voiceprint]) -> list[Voiceprint]:
    return list(voiceprints) if isinstance(voiceprints, Iterable) else [voiceprints]


def load_speaker_model(
    bundle: str | os.PathLike[str] | None = None, *, progress_callback: ProgressCallback | None = None
) -> SpeakerModel:
    """Load a speaker bundle, and download its weights if they are missing.

    Raises BundleError, or WeightsUnavailableError if `bundle` is named and its weights cannot be obtained.

    Args:
        bundle: A path or a starter's name. The default is the most accurate starter whose weights are available; a
            fallback is logged as a warning.
        progress_callback: Called during a download with the weights, the bytes written and the total bytes.
    """
    return SpeakerModel(resolve_speaker_system(bundle, progress_callback))


def resolve_speaker_system(
    bundle: str | os.PathLike[str] | None, progress_callback: ProgressCallback | None
) -> SpeakerSystem:
    """Load the system behind `load_speaker_model`, which documents the arguments."""
    if bundle:
        return load_speaker_system(Bundle.load(os.fspath(bundle)), progress_callback)
    system, fallback_note = load_default_speaker_system(progress_callback)
    if fallback_note:
        log.warning(fallback_note)
    return system


def create_costs(prior: float, cost_miss: float, cost_false_accept: float, margin: float = 0) -> Costs:
    """Return the operating point. Raises InvalidArgumentError for a value that is out of range or NaN."""
    if not 0 < prior < 1:
        raise InvalidArgumentError(f"prior is {prior}, and must be between 0 and 1, exclusive.")
    for name, cost in (("cost_miss", cost_miss), ("cost_false_accept", cost_false_accept)):
        if not 0 < cost < math.inf:
            raise InvalidArgumentError(f"{name} is {cost}, and must be finite and greater than 0.")
    if not 0 <= margin < math.inf:
        raise InvalidArgumentError(f"margin is {margin}, and must be finite and at least 0.")
    return Costs(prior, cost_miss, cost_false_accept, margin)
