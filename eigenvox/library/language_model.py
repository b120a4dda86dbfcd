"""Language identification in this process, without a server or a store."""

import os
from collections.abc import Sequence

from eigenvox.engine.audio.decode_options import DecodeOptions, Encoding
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.diarization.voice_filter import filter_voices
from eigenvox.engine.language.identification import identify_language
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.language.routing import Router, parse_candidates, validate_language_codes
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.loading import DEFAULT_LANGUAGE_STARTER, load_language_system
from eigenvox.engine.runtime.weights import ProgressCallback
from eigenvox.library.audio import AudioSource, EncodedAudio
from eigenvox.library.errors import InvalidArgumentError
from eigenvox.library.speaker_model import ExcludedVoices, SpeakerModel


class LanguageModel:
    """A loaded language bundle, from `load_language_model`. It is immutable, and safe to share between threads.

    Attributes:
        name: The bundle's name.
        fingerprint: Equal fingerprints give equal scores. It is the `bundle` of each result.
        languages: The codes of the bundle's languages.
    """

    def __init__(self, system: LanguageSystem) -> None:
        self._system = system
        self.name = system.bundle.header.name
        self.fingerprint = system.bundle.header.fingerprint
        self.languages = system.languages

    def __repr__(self) -> str:
        return f"<LanguageModel: {self.name} ({self.fingerprint})>"

    def identify_language(
        self,
        audio: AudioSource,
        candidates: str | Sequence[str] | None = None,
        *,
        router: Router | None = None,
        channel: int | None = None,
        encoding: Encoding | None = None,
        sample_rate: int | None = None,
        start: float = 0,
        end: float | None = None,
        speaker_model: SpeakerModel | None = None,
        exclude: ExcludedVoices = (),
        speaker_index: int | None = None,
    ) -> LanguageResult:
        """Identify the language spoken in `audio`. Raises AudioError or UnknownLanguageError.

        `audio` and the keywords after `router` are as in `SpeakerModel.extract_voiceprint`.

        Args:
            candidates: Language codes, as a list or comma-separated. The default is all of `languages`.
            router: Candidates with priors and destinations, instead of `candidates`.
            speaker_model: Tells the voices apart. `exclude` and `speaker_index` need it.
        """
        if router is None:
            router = self.create_router(candidates)
        elif candidates is not None or not isinstance(router, Router):
            raise InvalidArgumentError("router must be an eigenvox.Router, and cannot be combined with candidates.")
        extractor = self._system.extractor
        if speaker_model:
            extractor = filter_voices(extractor, speaker_model.create_diarizer(exclude, speaker_index))
        elif exclude or speaker_index is not None:
            raise InvalidArgumentError("exclude and speaker_index need speaker_model, from load_speaker_model.")
        encoded = EncodedAudio.from_source(audio, DecodeOptions(channel, encoding, sample_rate))
        voiceprint = encoded.extract_voiceprint(extractor, start=start, end=end)
        return identify_language(self._system, voiceprint, router)

    def create_router(self, candidates: str | Sequence[str] | None = None) -> Router:
        """Return a router with a flat prior over `candidates`. Raises UnknownLanguageError for an unknown code."""
        if candidates is None:
            return Router.from_candidates(self.languages)
        codes = parse_candidates([candidates] if isinstance(candidates, str) else candidates)
        validate_language_codes(codes, self.languages)
        return Router.from_candidates(codes)


def load_language_model(
    bundle: str | os.PathLike[str] | None = None, *, progress_callback: ProgressCallback | None = None
) -> LanguageModel:
    """Load a language bundle, and download its weights if they are missing.

    Raises BundleError or WeightsUnavailableError.

    Args:
        bundle: A path or a starter's name. The default is `language-whisper-base`.
        progress_callback: Called during a download with the weights, the bytes written and the total bytes.
    """
    loaded_bundle = Bundle.load(os.fspath(bundle or DEFAULT_LANGUAGE_STARTER))
    return LanguageModel(load_language_system(loaded_bundle, progress_callback))
