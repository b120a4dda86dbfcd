import pytest
from pydantic import ValidationError

from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.streaming.options import StreamOptions


@pytest.mark.parametrize("limit_name", ["end", "max_seconds"])
def test_a_limit_that_would_discard_all_audio_is_rejected(limit_name):
    assert getattr(StreamOptions(speaker_id="ann", start=5, **{limit_name: 6}), limit_name) == 6
    with pytest.raises(ValidationError, match="greater than start"):
        StreamOptions(speaker_id="ann", start=5, **{limit_name: 5})


@pytest.mark.parametrize(
    "name", ["cost_false_accepts", "cost-false-accept", "costMiss", "piror", "PRIOR", "speaker", "candidate", "route"]
)
def test_metadata_that_misspells_an_option_is_rejected(name):
    with pytest.raises(InvalidRequestError, match=f"'{name}' is not an option"):
        StreamOptions.from_mapping({name: "1"}, {name})


def test_call_attributes_pass_only_as_metadata():
    names = ["callSid", "callId", "call_sid", "caller_id", "callStatus", "sipStatus", "accountSid", "from", "to"]
    names += ["direction", "mixType", "traceId", "event", "uuid", "state", "started", "priority", "recording", ""]
    assert StreamOptions.from_mapping(dict.fromkeys(names, "1"), names) == StreamOptions()
    with pytest.raises(InvalidRequestError, match="'uuid' is not an option"):
        StreamOptions.from_mapping({"uuid": "1"})
