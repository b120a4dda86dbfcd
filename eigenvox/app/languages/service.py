"""Language operations on voiceprints, for uploads and streams. They block, so call them from a worker thread."""

from collections.abc import Sequence
from dataclasses import dataclass

from eigenvox.app.enrollment_sample import EnrollmentSample
from eigenvox.app.errors import ConflictError, InvalidRequestError
from eigenvox.app.languages.enrolled import EnrolledLanguages
from eigenvox.app.languages.loader import LanguageSystemLoader
from eigenvox.app.languages.results import Language, LanguageEnrollmentResult, LanguageList
from eigenvox.app.preconditions import UNCONDITIONAL, Preconditions
from eigenvox.app.store.audit import Actor
from eigenvox.app.store.database import Database
from eigenvox.app.store.language_repository import LanguageRepository
from eigenvox.app.store.router_repository import RouterRepository
from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.decision import FallbackReason, LanguageDecision
from eigenvox.engine.language.models import EnrolledModel, LanguageModels
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.language.routing import NamedRouter, Router, validate_language_codes
from eigenvox.engine.language.system import LanguageSystem


@dataclass(frozen=True)
class LanguageQuery:
    """A snapshot of the candidates and their models, which a stream can score repeatedly without the database."""

    system: LanguageSystem
    router: Router
    enrolled_models: Sequence[EnrolledModel] = ()
    unavailable_codes: Sequence[str] = ()  # candidates that have no model
    needs_reenrollment: bool = False  # at least one of those was enrolled with another extractor

    def identify_language(self, voiceprint: Voiceprint) -> LanguageResult:
        """Identify the language of `voiceprint` among the available candidates."""
        if len(self.unavailable_codes) < len(self.router.routes):
            router = self.router.exclude_languages(self.unavailable_codes)
            decision = self.system.identify(voiceprint, router, self.enrolled_models)
        else:
            reason: FallbackReason = "needs_reenrolling" if self.needs_reenrollment else "none_of_the_candidates"
            decision = LanguageDecision(route=self.router.fallback, reason=reason)
        fingerprint = self.system.bundle.header.fingerprint
        return LanguageResult.from_decision(decision, voiceprint, fingerprint, self.unavailable_codes)


class LanguageService:
    def __init__(self, database: Database, loader: LanguageSystemLoader) -> None:
        self.loader = loader
        self.built_in_models = LanguageModels.from_arrays(loader.bundle.arrays, "languages")  # needs no network weights
        self.enrolled = EnrolledLanguages(LanguageRepository(database, loader.bundle.header.extractor_fingerprint))
        self.routers = RouterRepository(database)

    def create_query(self, candidates: Sequence[str] | None = None, router_name: str | None = None) -> LanguageQuery:
        """Resolve the codes in `candidates` or the router `router_name`. The default is all known languages."""
        if candidates is not None and router_name is not None:
            raise InvalidRequestError("Send candidates or router, not both: a router's routes are its candidates.")
        system = self.loader.system
        # A newer bundle can have a built-in language with a code that was enrolled earlier. The built-in one is used.
        enrolled = {
            code: model for code, model in self.enrolled.get_models(system).items() if code not in system.languages
        }
        available = {code: model for code, model in enrolled.items() if model}
        if router_name is not None:
            router: Router = self.routers.get_router(router_name)
        elif candidates is not None:
            router = Router.from_candidates(candidates)
            validate_language_codes(router.routes, [*system.languages, *enrolled])
        else:
            router = Router.from_candidates([*system.languages, *available])
        unavailable_codes = sorted(router.routes.keys() - {*system.languages, *available})
        needs_reenrollment = not enrolled.keys().isdisjoint(unavailable_codes)
        return LanguageQuery(system, router, list(available.values()), unavailable_codes, needs_reenrollment)

    def list_languages(self) -> LanguageList:
        """Return the built-in languages, followed by the enrolled ones."""
        measured_codes = self.built_in_models.measured_codes
        built_in = [
            Language(language=code, status="built_in", measured=code in measured_codes)
            for code in self.built_in_models.codes
        ]
        enrolled = [
            entry for entry in self.enrolled.list_languages() if entry.language not in self.built_in_models.codes
        ]
        return LanguageList(languages=built_in + enrolled, bundle=self.loader.bundle.header.fingerprint)

    def reject_built_in_code(self, code: str) -> None:
        """Raise `ConflictError` if `code` is a built-in language, ignoring case."""
        if code.lower() in map(str.lower, self.built_in_models.codes):
            raise ConflictError(
                f"Language {code} is built in, and cannot be enrolled or deleted. "
                f"Enroll a dialect under a new code, such as {code}-local.",
                "built_in_language",
            )

    def enroll_language(self, actor: Actor, code: str, sample: EnrollmentSample) -> LanguageEnrollmentResult:
        """Add `sample` to the enrolled language `code`, creating the language if needed."""
        self.reject_built_in_code(code)
        return self.enrolled.add_enrollment(actor, code, sample)

    def delete_language(self, actor: Actor, code: str) -> None:
        """Delete the enrolled language `code`. Routers that list it continue with their other languages."""
        if code not in (entry.language for entry in self.enrolled.list_languages()):
            self.reject_built_in_code(code)
        self.enrolled.delete_language(actor, code)

    def put_router(
        self, actor: Actor, router: NamedRouter, preconditions: Preconditions = UNCONDITIONAL
    ) -> NamedRouter:
        """Create or replace `router`. Raises `UnknownLanguageError` if it routes an unknown language."""
        validate_language_codes(router.routes, [entry.language for entry in self.list_languages().languages])
        return self.routers.put_router(actor, router, preconditions)
