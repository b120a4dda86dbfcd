"""Parsers for the WebSocket frames of each telephony platform."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.streaming.options import list_decision_options
from eigenvox.engine.audio.raw import EXTENSIONS
from eigenvox.engine.errors import AudioError

SUBPROTOCOLS = ("media", "audio.jambonz.org")  # Asterisk, jambonz
ASTERISK_VARIABLE_PREFIX = "EIGENVOX_"  # marks the channel variables that are stream options
MAX_TEXT_FRAME_LENGTH = 64 * 1024


@dataclass(frozen=True)
class StartEvent:
    """The first frame, with stream options or platform metadata."""

    options: dict[str, Any] = field(default_factory=dict)
    platform_call_id: object = None  # the default for the option `call_id`
    is_free_text: bool = False
    has_metadata: bool = True  # `options` can also hold the platform's or the site's own fields


class StopEvent:
    """The client has sent all its audio."""


type StreamEvent = bytes | StartEvent | StopEvent | None  # bytes are audio; None is a frame to ignore


class StreamProtocol(Protocol):
    subprotocol: str | None
    accepts_results: bool  # False for a platform that would interpret text frames as commands

    def parse_frame(self, frame: bytes | str) -> StreamEvent: ...


class MalformedFrameError(InvalidRequestError):
    code = "malformed_frame"


class BinaryAudioProtocol:
    """The native protocol, with audio in binary frames, and its Asterisk, FreeSWITCH and jambonz variants."""

    def __init__(self, offered_subprotocols: Sequence[str]) -> None:
        self.subprotocol = next((name for name in offered_subprotocols if name in SUBPROTOCOLS), None)
        self.accepts_results = self.subprotocol is None
        self._is_first_frame = True

    def parse_frame(self, frame: bytes | str) -> StreamEvent:
        is_first_frame, self._is_first_frame = self._is_first_frame, False
        if isinstance(frame, bytes):
            return frame
        if len(frame) > MAX_TEXT_FRAME_LENGTH:
            raise MalformedFrameError(
                f"A text frame is limited to {MAX_TEXT_FRAME_LENGTH} characters. Send audio in binary frames."
            )
        return self._parse_first_text(frame) if is_first_frame else self._parse_later_text(frame)

    def _parse_first_text(self, text: str) -> StreamEvent:
        if text.lstrip().startswith(("{", "[")):
            fields = _parse_json_object(text)
            return StopEvent() if fields.get("event") == "stop" else self._parse_start(fields)
        if text.startswith("MEDIA_START"):
            return self._parse_asterisk_start(
                {name: value for name, _, value in (word.partition(":") for word in text.split())}
            )
        return StartEvent(is_free_text=True)  # FreeSWITCH's metadata can be any text

    def _parse_later_text(self, text: str) -> StreamEvent:
        """Ignore events such as DTMF, and the arbitrary text of FreeSWITCH's `send_text` and `stop`."""
        try:
            fields = _parse_json_object(text)
        except MalformedFrameError:
            return None
        if fields.get("event") == "stop":
            return StopEvent()
        if self.accepts_results and "event" not in fields and not fields.keys().isdisjoint(list_decision_options()):
            raise MalformedFrameError('Options belong in the first frame. Later, send audio, or {"event": "stop"}.')
        return None

    def _parse_start(self, fields: dict[str, Any]) -> StartEvent:
        if fields.get("event") == "MEDIA_START":
            return self._parse_asterisk_start(fields)
        if fields.get("event") == "connected" and "protocol" in fields:
            raise MalformedFrameError("This is Twilio's protocol. Connect to /v1/stream/twilio.")
        if "sampleRate" not in fields:
            return StartEvent(fields)
        self.accepts_results = False
        if fields.get("mixType", "mono") != "mono":
            raise AudioError(
                "The audio contains both parties, so it cannot give one voiceprint. Set mixType to mono.",
                "mixed_parties",
            )
        options = fields | _get_nested_object(fields, "metadata") | {"encoding": "pcm16"}
        options["sample_rate"] = options.pop("sampleRate")
        return StartEvent(options, fields.get("callSid"))

    def _parse_asterisk_start(self, fields: dict[str, Any]) -> StartEvent:
        self.accepts_results = False
        encoding, sample_rate = EXTENSIONS.get(str(fields.get("format")), (None, None))
        if encoding not in ("pcm16", "mulaw", "alaw"):
            raise AudioError("Asterisk must send ulaw, alaw or slin. Put c(ulaw) in the dial string.", "bad_encoding")
        options = {
            name.partition(ASTERISK_VARIABLE_PREFIX)[2].lower(): value
            for name, value in _get_nested_object(fields, "channel_variables").items()
            if name.lstrip("_").startswith(ASTERISK_VARIABLE_PREFIX)  # an inherited variable keeps its `__`
        }
        options |= {"encoding": encoding, "sample_rate": sample_rate}
        return StartEvent(options, fields.get("channel_id"), has_metadata=False)


class TwilioProtocol:
    """Twilio Media Streams. The options are the stream's custom parameters."""

    subprotocol: str | None = None
    accepts_results = False

    def __init__(self) -> None:
        self._track: str | None = None

    def parse_frame(self, frame: bytes | str) -> StreamEvent:
        if isinstance(frame, bytes):
            raise MalformedFrameError("Twilio sends only text frames. Send binary audio to /v1/stream.")
        fields = _parse_json_object(frame)
        try:
            match fields["event"]:
                case "media" if self._track:
                    media = fields["media"]
                    is_selected_track = media.get("track", self._track) == self._track
                    return base64.b64decode(media["payload"], validate=True) if is_selected_track else None
                case "media":
                    raise MalformedFrameError("Media arrived before Twilio's start event.")
                case "start" if not self._track:
                    return self._parse_start(fields["start"])
                case "stop":
                    return StopEvent()
        except AttributeError, KeyError, TypeError, ValueError:
            raise MalformedFrameError("The frame is not an event of Twilio Media Streams.") from None
        return None

    def _parse_start(self, start: dict[str, Any]) -> StartEvent:
        tracks = start.get("tracks") or ["inbound"]
        self._track = "inbound" if "inbound" in tracks else str(tracks[0])
        defaults = {"prompt": self._track != "inbound"}  # prompts are played on the outbound track
        options = defaults | _get_nested_object(start, "customParameters")
        return StartEvent(options | {"encoding": "mulaw", "sample_rate": 8000}, start["callSid"])


def _get_nested_object(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return nested if isinstance(nested := fields.get(name), dict) else {}


def _parse_json_object(text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, dict):
        raise MalformedFrameError("The text frame is not a JSON object.")
    return fields
