"""Languages and dialects that users enroll. Their voiceprints are stored, and their models are cached in memory."""

import threading

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import InvalidRequestError, NotFoundError
from eigenvox.app.languages.results import Language, LanguageEnrollment, LanguageEnrollmentResult
from eigenvox.app.store.audit import Actor
from eigenvox.app.store.language_repository import LanguageRepository
from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.language.models import EnrolledModel
from eigenvox.engine.language.system import LanguageSystem
from eigenvox.engine.quality import MIN_SPEECH_SECONDS


class EnrolledLanguages:
    def __init__(self, repository: LanguageRepository) -> None:
        self._repository = repository
        self._model_cache: dict[tuple[str, str], EnrolledModel | None] = {}  # keyed by (code, revision)
        self._cache_lock = threading.Lock()

    def get_models(self, system: LanguageSystem) -> dict[str, EnrolledModel | None]:
        """Return the current model of each enrolled language, including changes made by other replicas.

        The model is None if the language has no voiceprint from the extractor of `system`.
        """
        revisions = self._repository.list_revisions()
        with self._cache_lock:
            self._model_cache = models = {
                key: self._model_cache[key] if key in self._model_cache else self._build_model(system, key[0])
                for key in revisions
            }
        return {code: model for (code, _), model in models.items()}

    def list_languages(self) -> list[Language]:
        """Return the enrolled languages, sorted by code."""
        seconds_by_code = self._repository.sum_speech_seconds()
        return [Language.from_enrolled_seconds(code, seconds) for code, seconds in seconds_by_code.items()]

    def list_enrollments(self, code: str) -> list[LanguageEnrollment]:
        """Return the enrollments of language `code`, oldest first, or raise `NotFoundError`."""
        if not (records := self._repository.list_enrollments(code)):
            raise _create_not_enrolled_error(code)
        return [LanguageEnrollment(**record._asdict()) for record in records]

    def add_enrollment(self, actor: Actor, code: str, sample: EnrollmentSample) -> LanguageEnrollmentResult:
        """Add `sample` to language `code`, creating the language if needed."""
        voiceprint = sample.voiceprint
        if not voiceprint.has_enough_speech:
            raise InvalidRequestError(
                f"The recording has {voiceprint.seconds:.1f} s of speech, and an enrollment needs "
                f"{MIN_SPEECH_SECONDS:g} s. Nothing was stored.",
                "not_enough_speech",
            )
        enrollment = self._repository.add_enrollment(actor, code, sample)
        return LanguageEnrollmentResult(
            **dict(Language.from_enrolled_seconds(code, enrollment.total_speech_seconds)),
            enrollment_id=enrollment.enrollment_id,
            duplicate=enrollment.is_duplicate,
            quality=AudioQuality.from_quality(voiceprint.quality),
        )

    def delete_language(self, actor: Actor, code: str) -> None:
        """Delete language `code` with all its enrollments, or raise `NotFoundError`."""
        if not self._repository.delete_language(actor, code):
            raise _create_not_enrolled_error(code)

    def delete_enrollment(self, actor: Actor, code: str, enrollment_id: str) -> None:
        """Delete one enrollment, or raise `NotFoundError`. Deleting the last one also deletes the language."""
        if not self._repository.delete_enrollment(actor, code, enrollment_id):
            raise NotFoundError(f"Language {code} has no enrollment {enrollment_id}.", "unknown_enrollment")

    def _build_model(self, system: LanguageSystem, code: str) -> EnrolledModel | None:
        voiceprints = self._repository.load_voiceprints(code)
        return system.enroll(code, voiceprints) if voiceprints else None


def _create_not_enrolled_error(code: str) -> NotFoundError:
    return NotFoundError(f"Language {code} is not enrolled. GET /v1/languages lists the languages.", "unknown_language")
