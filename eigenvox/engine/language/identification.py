"""Language identification of one voiceprint, without a database or a server."""

from collections.abc import Sequence

from eigenvox.engine.extractors.voiceprint import Voiceprint
from eigenvox.engine.language.models import EnrolledModel
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.language.routing import Router, parse_candidates
from eigenvox.engine.language.system import LanguageSystem


def identify_language(
    system: LanguageSystem,
    voiceprint: Voiceprint,
    candidates: Sequence[str] | Router | None = None,
    enrolled: Sequence[EnrolledModel] = (),
) -> LanguageResult:
    """Identify the language of `voiceprint`, which `system.extractor` must have extracted.

    `candidates` is a list of language codes, a comma-separated string of them, a router, or None for all languages.
    `enrolled` holds models from `system.enroll`. Raises `UnknownLanguageError` if a candidate has no model.
    """
    if candidates is None or isinstance(candidates, Router):
        router = candidates
    else:
        router = Router.from_candidates(parse_candidates([candidates] if isinstance(candidates, str) else candidates))
    decision = system.identify(voiceprint, router, enrolled)
    return LanguageResult.from_decision(decision, voiceprint, system.bundle.header.fingerprint)
