"""Routers: the candidate languages of a request, their priors and their destinations."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from eigenvox.engine.arrays import Floats
from eigenvox.engine.errors import EigenvoxError
from eigenvox.engine.language.prompt import MAX_PROMPT_SECONDS
from eigenvox.engine.options import Options

type Destination = Annotated[str, Field(min_length=1, max_length=512)]

MAX_REPORTED_CODES = 5  # unknown codes listed in one error message


class UnknownLanguageError(EigenvoxError):
    code = "unknown_language"


class Router(Options):
    routes: dict[str, Destination] = Field(min_length=1, description="The destination of each candidate language.")
    priors: dict[str, Annotated[float, Field(gt=0, le=1e12)]] = Field(
        {}, description="The prior of each candidate. Omitted candidates divide the remainder of 1 equally."
    )
    min_probability: float = Field(
        0.8, ge=0, le=1, description="Minimum summed posterior of a destination's languages."
    )
    fallback: Destination | None = Field(None, description="The destination when no other is probable enough.")
    other_prior: float = Field(0.3, ge=0, lt=1, description="Prior probability that the language is not a candidate.")
    prompt_language: str | None = Field(
        "en", description="The language of a recorded prompt that may precede the caller. Null if there is never one."
    )
    prompt_seconds: float = Field(
        8,
        gt=0,
        le=MAX_PROMPT_SECONDS,
        description="Seconds of speech in the longest prompt. A stream waits for it.",
    )

    @model_validator(mode="after")
    def _validate_priors(self) -> Self:
        if unrouted_codes := sorted(self.priors.keys() - self.routes.keys()):
            raise ValueError(f"priors names languages that have no route: {', '.join(unrouted_codes)}")
        if len(self.priors) < len(self.routes) and sum(self.priors.values()) >= 1:
            raise ValueError("priors must name every routed language, or sum to less than 1")
        return self

    @classmethod
    def from_candidates(cls, candidates: Iterable[str]) -> Router:
        """Create a router with a flat prior and no destinations, which accepts a language at a posterior of 0.5."""
        return cls.model_construct(
            routes=dict.fromkeys(candidates, ""), priors={}, min_probability=0.5, other_prior=0.1
        )

    def exclude_languages(self, codes: Sequence[str]) -> Self:
        """Return a router without `codes`. The ratios between the remaining priors do not change."""
        if not codes:
            return self
        routes = {code: destination for code, destination in self.routes.items() if code not in codes}
        priors = dict(zip(self.routes, np.exp(self.compute_log_priors()).tolist(), strict=True))
        return self.model_copy(update={"routes": routes, "priors": {code: priors[code] for code in routes}})

    def compute_log_priors(self) -> Floats:
        """Return the normalized log prior of each candidate, in the order of `routes`."""
        default_prior = (1 - sum(self.priors.values())) / max(len(self.routes) - len(self.priors), 1)
        priors = np.array([self.priors.get(code, default_prior) for code in self.routes])
        log_priors: Floats = np.log(priors) - np.log(priors.sum())
        return log_priors


class NamedRouter(Router):
    name: str
    etag: str | None = Field(None, description="The stored router's `ETag`, quotes included. Send it as `If-Match`.")


def parse_candidates(code_lists: Sequence[str]) -> list[str]:
    """Parse the comma-separated `code_lists` into one list of language codes.

    URL decoding turns `+` into a space. No code contains a space, so spaces inside a code are turned back into `+`.
    """
    codes = [code.strip().replace(" ", "+") for text in code_lists for code in text.split(",") if code.strip()]
    if not codes:
        raise UnknownLanguageError("candidates is empty. List codes, such as en,es, or omit it to use all languages.")
    return codes


def validate_language_codes(candidates: Iterable[str], known_codes: Sequence[str]) -> None:
    """Raise `UnknownLanguageError` unless all `candidates` are in `known_codes`."""
    if unknown_codes := sorted(set(candidates).difference(known_codes)):
        raise UnknownLanguageError(
            f"Unknown language code: {', '.join(map(repr, unknown_codes[:MAX_REPORTED_CODES]))}. "
            f"Enroll it, or use one of: {' '.join(sorted(known_codes))}."
        )
