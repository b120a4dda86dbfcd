from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from eigenvox.engine.language.decision import decide_language
from eigenvox.engine.language.log_likelihoods import LanguageLogLikelihoods
from eigenvox.engine.language.routing import Router

CODES = ("ca", "en", "es", "ko")
ROUTES = {"ca": "iberian", "en": "english", "es": "iberian"}


def create_log_likelihoods(*windows):
    """Each of `windows` lists the likelihoods of `CODES`, then that of the unknown language."""
    window_scores = np.log(np.array(windows, float))
    seconds, no_rows = np.full(len(windows), 10.0), window_scores[:0]
    return LanguageLogLikelihoods(
        CODES, window_scores.mean(axis=0), window_scores, seconds, window_scores, seconds, no_rows
    )


def replace_spans(log_likelihoods, spans):
    """Give `log_likelihoods` spans of 2 s with the likelihoods `spans`. A suffix scores the mean of its spans."""
    scores = np.log(spans)
    suffixes = np.array([scores[start:].mean(axis=0) for start in range(1, len(scores))])
    return replace(log_likelihoods, spans=scores, span_seconds=np.full(len(scores), 2.0), suffixes=suffixes)


def get_posteriors(decision):
    return {candidate.language: candidate.probability for candidate in decision.languages}


def test_posteriors_and_llrs_are_relative_to_candidates():
    decision = decide_language(
        create_log_likelihoods([1, 6, 3, 0.01, 0.01]), Router.from_candidates(["es", "ca", "en"])
    )
    assert list(get_posteriors(decision)) == ["en", "es", "ca"]
    assert get_posteriors(decision) == pytest.approx({"en": 0.6, "es": 0.3, "ca": 0.1})
    assert decision.languages[0].llr == pytest.approx(np.log(6 / 2))
    assert (decision.language, decision.route, decision.reason) == ("en", None, None)


def test_priors_change_posteriors_but_not_llrs():
    decision = decide_language(create_log_likelihoods([1, 1, 1, 0.01, 0.01]), Router(routes=ROUTES, priors={"en": 0.9}))
    assert get_posteriors(decision) == pytest.approx({"en": 0.9, "es": 0.05, "ca": 0.05})
    assert [candidate.llr for candidate in decision.languages] == pytest.approx([0, 0, 0], abs=1e-9)
    assert decision.route == "english"


def test_destination_probability_sums_its_languages():
    scores = create_log_likelihoods([30, 38, 32, 1, 1])
    decision = decide_language(scores, Router(routes=ROUTES, min_probability=0.6, fallback="desk"))
    assert (decision.route, decision.language, decision.reason) == ("iberian", None, None)
    assert decision.route_probability == pytest.approx(0.62)
    decision = decide_language(scores, Router(routes=ROUTES, min_probability=0.63, fallback="desk"))
    assert (decision.route, decision.language, decision.reason) == ("desk", None, "unsure")


@pytest.mark.parametrize("likelihoods", [[1, 100, 1, 1e5, 1], [1, 100, 1, 1, 1e5]])
def test_out_of_set_language_uses_fallback_despite_confident_candidate(likelihoods):
    scores = create_log_likelihoods(likelihoods)
    decision = decide_language(scores, Router(routes=ROUTES, fallback="desk"))
    assert (decision.route, decision.language, decision.reason) == ("desk", None, "none_of_the_candidates")
    assert get_posteriors(decision)["en"] > 0.98
    assert decide_language(scores, Router(routes=ROUTES, other_prior=0)).route == "english"


def test_single_candidate_is_scored_against_all_other_languages():
    decision = decide_language(create_log_likelihoods([1, 50, 1, 1, 1]), Router.from_candidates(["en"]))
    assert decision.languages[0].llr == pytest.approx(np.log(50))
    assert decide_language(create_log_likelihoods([1, 1, 50, 1, 1]), Router.from_candidates(["en"])).language is None


ENGLISH, SPANISH, KOREAN = [1, 500, 1, 1, 1], [1, 1, 500, 1, 1], [1, 1, 1, 500, 1]


@pytest.mark.parametrize(
    ("spans", "is_mixed"),
    [
        ([ENGLISH, SPANISH] * 3, True),
        ([ENGLISH] * 5 + [[1, 1, 20, 1, 1]], False),
        ([ENGLISH] * 11 + [[1, 1, 1e9, 1, 1]], False),
        ([[1, 400, 1, 500, 1], [1, 1, 400, 500, 1]] * 3, False),
        ([ENGLISH, KOREAN] * 3, False),
    ],
    ids=["alternating", "one error", "small minority", "one out-of-set language", "second is no candidate"],
)
def test_spans_decide_mixed_and_leave_the_scores_unchanged(spans, is_mixed):
    log_likelihoods, router = create_log_likelihoods(ENGLISH, ENGLISH), Router(routes=ROUTES, prompt_language=None)
    decision = decide_language(replace_spans(log_likelihoods, spans), router)
    assert decision.mixed == is_mixed
    assert decision.languages == decide_language(log_likelihoods, router).languages
    assert [segment.language for segment in decision.segments] == (["en", "es"] * 3 if is_mixed else ["en"])


@pytest.mark.parametrize(
    ("spans", "prompt_language", "expected"),
    [
        ([ENGLISH] * 4 + [SPANISH] * 2, "en", ("iberian", None)),
        ([ENGLISH] * 4 + [[1, 100, 300, 1, 1]], "en", ("desk", "unsure")),
        ([ENGLISH] * 4 + [KOREAN] * 2, "en", ("desk", "none_of_the_candidates")),
        ([ENGLISH] * 6, "en", ("english", None)),
        ([SPANISH] * 2 + [ENGLISH] * 4, "en", ("english", None)),
        ([ENGLISH] * 4 + [SPANISH] * 2, None, ("english", None)),
    ],
    ids=["caller", "weak evidence", "out-of-set caller", "no change", "other order", "disabled"],
)
def test_speech_after_a_prompt_decides_the_route(spans, prompt_language, expected):
    router = Router(routes=ROUTES, fallback="desk", prompt_language=prompt_language)
    decision = decide_language(replace_spans(create_log_likelihoods(ENGLISH), spans), router)
    assert (decision.route, decision.reason) == expected


def test_chance_of_a_language_change_does_not_grow_with_the_candidates():
    codes = ("en", *map(str, range(98)))
    english, uninformative = [1e6] + [1] * 99, [1] + [1.1] * 99
    log_likelihoods = replace_spans(replace(create_log_likelihoods(english), codes=codes), [english, uninformative])
    assert decide_language(log_likelihoods, Router.from_candidates(codes)).languages[0].probability > 0.45


def test_prompt_that_fills_whole_windows_is_not_averaged_with_the_caller():
    log_likelihoods = replace_spans(create_log_likelihoods(ENGLISH, ENGLISH, SPANISH), [ENGLISH] * 10 + [SPANISH] * 5)
    assert decide_language(log_likelihoods, Router(routes=ROUTES)).route == "iberian"


def test_mixed_speech_averages_window_posteriors():
    english, spanish = [30, 1e4, 1, 1, 1], [30, 1, 1e4, 1, 1]
    router = Router(routes=ROUTES, fallback="desk")
    decision = decide_language(create_log_likelihoods(english, english, english, spanish, spanish), router)
    assert (decision.mixed, decision.reason, decision.route) == (True, "mixed_languages", "desk")
    assert get_posteriors(decision) == pytest.approx({"en": 0.6, "es": 0.4, "ca": 0}, abs=0.01)
    assert [(segment.language, segment.speech_seconds) for segment in decision.segments] == [("en", 30), ("es", 20)]
    assert not decide_language(create_log_likelihoods(*[english] * 9, spanish), router).mixed


@pytest.mark.parametrize("other_prior", [0, 0.2])
def test_extreme_scores_stay_finite_and_ordered(other_prior):
    scores = np.array([-3000.0, 2000, 0, 5000, 0])
    router = Router(routes=ROUTES, other_prior=other_prior)
    decision = decide_language(
        LanguageLogLikelihoods(CODES, scores, *(scores[None], np.ones(1)) * 2, scores[None]), router
    )
    assert list(get_posteriors(decision)) == ["en", "es", "ca"]
    assert np.isfinite([decision.other_probability, *(candidate.llr for candidate in decision.languages)]).all()


@pytest.mark.parametrize("priors", [{"ko": 0.5}, {"en": 1}, {"en": 0}, {"en": float("nan")}])
def test_invalid_priors_are_rejected(priors):
    with pytest.raises(ValidationError, match="priors"):
        Router(routes=ROUTES, priors=priors)
