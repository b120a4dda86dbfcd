import pytest

import eigenvox
from tests.support.voices import SAMPLE_RATE, synthesize_speech, synthesize_wav


@pytest.fixture
def language_model(language_bundle):
    return eigenvox.load_language_model(language_bundle)


def test_identifies_language_of_file_and_array(language_model):
    assert language_model.identify_language(synthesize_wav(language="es"), candidates=["en", "es"]).language == "es"
    result = language_model.identify_language(synthesize_speech(language="en"), sample_rate=SAMPLE_RATE)
    assert result.languages[0].language == "en"
    assert {candidate.language for candidate in result.languages} == set(language_model.languages)


def test_router_selects_destination(language_model):
    router = eigenvox.Router(routes={"en": "queue-en", "es": "queue-es"}, min_probability=0.5)
    assert language_model.identify_language(synthesize_wav(language="es"), router=router).route == "queue-es"
    with pytest.raises(eigenvox.InvalidArgumentError):
        language_model.identify_language(synthesize_wav(), ["en"], router=router)


@pytest.mark.parametrize("candidates", ["en,klingon", []])
def test_candidates_are_validated_before_decoding(language_model, candidates):
    with pytest.raises(eigenvox.UnknownLanguageError):
        language_model.identify_language(b"not audio", candidates)
