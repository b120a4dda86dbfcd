"""`Client`: one method for each operation of the REST API."""

import ssl
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, Self, TypedDict, Unpack

from pydantic import RootModel

from eigenvox.app.groups import GroupPage
from eigenvox.app.languages.results import LanguageEnrollment, LanguageEnrollmentResult, LanguageList, RouterList
from eigenvox.app.privacy.results import SpeakerExport
from eigenvox.app.results import Action, AuditPage, Health, LoadedModels, WebhookEventType
from eigenvox.app.speakers.results import EnrollmentResult, OptOutPage, Speaker, SpeakerPage
from eigenvox.app.streaming.results import CallResult
from eigenvox.app.watchlists.results import Member, MemberEnrollmentResult, MemberPage, Watchlist, WatchlistList
from eigenvox.app.webhooks.results import Webhook, WebhookList
from eigenvox.engine.audio.decode_options import Encoding
from eigenvox.engine.language.results import LanguageResult
from eigenvox.engine.language.routing import NamedRouter, Router
from eigenvox.engine.quality import Condition
from eigenvox.engine.speaker.diarization_results import DiarizationResult
from eigenvox.engine.speaker.results import IdentificationResult, VerificationResult
from eigenvox.library.audio import AudioSource
from eigenvox.library.client.stream import CallStream
from eigenvox.library.client.transport import Transport, build_path, join_identifiers, parse_result
from eigenvox.library.errors import InvalidArgumentError


class VoiceOptions(TypedDict, total=False):
    """The keywords that select speech, in every method that takes audio and in streams."""

    exclude: str | Sequence[str] | None  # ids of enrolled speakers to leave out, such as agents and prompts
    exclude_group: str | Sequence[str] | None
    speaker_index: int | None  # use only this voice, numbered as by `diarize`
    start: float | None  # seconds
    end: float | None


class AudioOptions(VoiceOptions, total=False):
    """The keywords of every method that takes audio, as in `SpeakerModel.extract_voiceprint`."""

    channel: int | None
    encoding: Encoding | None
    sample_rate: int | None
    condition: Condition | None


class ScoringOptions(AudioOptions, total=False):
    """The keywords of every method that scores speakers, as in `SpeakerModel.verify`."""

    prior: float
    cost_miss: float
    cost_false_accept: float


class Client:
    """A client of `eigenvox serve`, safe to share between threads. Close it, or use it in a `with` block.

    A failed request raises a subclass of ServiceError, and is not retried. Wherever `call_id` is accepted, it names a
    streamed call to use instead of `audio`.

    Args:
        url: The service's base URL, such as `http://127.0.0.1:8000`. It can have a path prefix.
        api_key: The API key. Only the health checks and the metrics work without one.
        timeout_seconds: The limit on connecting, and on each wait for data.
        ssl_context: Replaces the default TLS configuration, such as to trust a private certificate authority.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        timeout_seconds: float = 120,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        self._transport = Transport(url, api_key, timeout_seconds, ssl_context)
        self._send = self._transport.send

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the pooled connections. Open streams are not affected."""
        self._transport.close()

    # Scoring

    def verify(
        self,
        speaker_id: str,
        audio: AudioSource | None = None,
        *,
        call_id: str | None = None,
        watchlist: str | None = None,
        **options: Unpack[ScoringOptions],
    ) -> VerificationResult:
        """Decide whether the speaker `speaker_id` is speaking in `audio`, and screen it against `watchlist`."""
        path = build_path("/v1/speakers/{}/verify", speaker_id)
        query = {"call_id": call_id, "watchlist": watchlist, **options}
        return parse_result(VerificationResult, self._send("POST", path, query, audio=_select_upload(audio, call_id)))

    def identify(
        self,
        audio: AudioSource | None = None,
        *,
        call_id: str | None = None,
        top_k: int | None = None,
        group: str | None = None,
        speaker_ids: Sequence[str] | None = None,
        watchlist: str | None = None,
        **options: Unpack[ScoringOptions],
    ) -> IdentificationResult:
        """Return the `top_k` (default 5) best speakers for `audio`, within `group` and `speaker_ids` if given."""
        query = {"call_id": call_id, "top_k": top_k, "group": group, "speaker_ids": join_identifiers(speaker_ids)}
        query |= {"watchlist": watchlist}
        response = self._send("POST", "/v1/identify", query | options, audio=_select_upload(audio, call_id))
        return parse_result(IdentificationResult, response)

    def compare(
        self,
        a: AudioSource,
        b: AudioSource,
        *,
        channel_a: int | None = None,
        channel_b: int | None = None,
        **options: Unpack[ScoringOptions],
    ) -> VerificationResult:
        """Decide whether `a` and `b` have the same speaker. `channel_a` and `channel_b` override `channel`."""
        query = {"channel_a": channel_a, "channel_b": channel_b, **options}
        return parse_result(VerificationResult, self._send("POST", "/v1/compare", query, audio={"a": a, "b": b}))

    def diarize(self, audio: AudioSource, **options: Unpack[AudioOptions]) -> DiarizationResult:
        """Find who speaks when in `audio`, and which of the voices are enrolled."""
        return parse_result(DiarizationResult, self._send("POST", "/v1/diarize", options, audio={"audio": audio}))

    # Speakers

    def enroll(
        self,
        speaker_id: str,
        audio: AudioSource | None = None,
        *,
        call_id: str | None = None,
        group: str | Sequence[str] | None = None,
        force: bool | None = None,
        watchlist: str | None = None,
        consent_reference: str | None = None,
        **options: Unpack[AudioOptions],
    ) -> EnrollmentResult:
        """Create the speaker or add `audio` to them, and join each `group`. `force` skips the same-voice check."""
        path = build_path("/v1/speakers/{}/enrollments", speaker_id)
        groups = [group] if isinstance(group, str) else list(group or ())
        query = {"call_id": call_id, "group": groups, "force": force, "watchlist": watchlist, **options}
        query["consent_reference"] = consent_reference
        return parse_result(EnrollmentResult, self._send("POST", path, query, audio=_select_upload(audio, call_id)))

    def get_speaker(self, speaker_id: str) -> Speaker:
        """Return the speaker, with their groups and enrollments."""
        return parse_result(Speaker, self._send("GET", build_path("/v1/speakers/{}", speaker_id)))

    def list_speakers(
        self,
        *,
        limit: int | None = None,
        after: str | None = None,
        group: str | None = None,
        needs_reenrolling: bool | None = None,
    ) -> SpeakerPage:
        """Return up to `limit` speakers, sorted by id. Pass a page's `next` as `after` for the following page."""
        query = {"limit": limit, "after": after, "group": group, "needs_reenrolling": needs_reenrolling}
        return parse_result(SpeakerPage, self._send("GET", "/v1/speakers", query))

    def iter_speakers(
        self, *, group: str | None = None, needs_reenrolling: bool | None = None, page_size: int | None = None
    ) -> Iterator[Speaker]:
        """Yield the speakers of every page of `list_speakers`."""
        after = None
        while True:
            page = self.list_speakers(limit=page_size, after=after, group=group, needs_reenrolling=needs_reenrolling)
            yield from page.speakers
            if (after := page.next) is None:
                return

    def delete_speaker(self, speaker_id: str, *, opt_out: bool | None = None, erase_id: bool | None = None) -> None:
        """Erase the speaker's voiceprints. `opt_out` also blocks the id, and `erase_id` erases it too."""
        self._send("DELETE", build_path("/v1/speakers/{}", speaker_id), {"opt_out": opt_out, "erase_id": erase_id})

    def delete_enrollment(self, speaker_id: str, enrollment_id: str) -> None:
        """Erase one enrollment of the speaker."""
        self._send("DELETE", build_path("/v1/speakers/{}/enrollments/{}", speaker_id, enrollment_id))

    def export_speaker(self, speaker_id: str) -> SpeakerExport:
        """Return all that the service stores about `speaker_id`, voiceprints included."""
        return parse_result(SpeakerExport, self._send("GET", build_path("/v1/speakers/{}/export", speaker_id)))

    def list_groups(self, *, limit: int | None = None, after: str | None = None) -> GroupPage:
        """Return a page of the groups with their sizes, paged like `list_speakers`."""
        return parse_result(GroupPage, self._send("GET", "/v1/groups", {"limit": limit, "after": after}))

    def join_group(self, speaker_id: str, group: str) -> None:
        """Add the speaker to `group`."""
        self._send("PUT", build_path("/v1/speakers/{}/groups/{}", speaker_id, group))

    def leave_group(self, speaker_id: str, group: str) -> None:
        """Remove the speaker from `group`."""
        self._send("DELETE", build_path("/v1/speakers/{}/groups/{}", speaker_id, group))

    def list_opt_outs(self, *, limit: int | None = None, after: str | None = None) -> OptOutPage:
        """Return a page of the ids that cannot be enrolled, paged like `list_speakers`."""
        return parse_result(OptOutPage, self._send("GET", "/v1/opt-outs", {"limit": limit, "after": after}))

    def delete_opt_out(self, speaker_id: str) -> None:
        """Allow `speaker_id` to be enrolled again."""
        self._send("DELETE", build_path("/v1/opt-outs/{}", speaker_id))

    # Watchlists

    def put_watchlist(self, name: str, *, false_alarm_rate: float | None = None) -> Watchlist:
        """Create the watchlist `name`, or change the target fraction of other callers that it flags."""
        body = {"false_alarm_rate": false_alarm_rate}
        return parse_result(Watchlist, self._send("PUT", build_path("/v1/watchlists/{}", name), json=body))

    def get_watchlist(self, name: str) -> Watchlist:
        """Return the settings and the size of the watchlist `name`."""
        return parse_result(Watchlist, self._send("GET", build_path("/v1/watchlists/{}", name)))

    def list_watchlists(self) -> WatchlistList:
        """Return all watchlists."""
        return parse_result(WatchlistList, self._send("GET", "/v1/watchlists"))

    def delete_watchlist(self, name: str) -> None:
        """Delete the watchlist `name`, and erase its members."""
        self._send("DELETE", build_path("/v1/watchlists/{}", name))

    def enroll_member(
        self,
        name: str,
        member_id: str,
        audio: AudioSource | None = None,
        *,
        call_id: str | None = None,
        force: bool | None = None,
        **options: Unpack[AudioOptions],
    ) -> MemberEnrollmentResult:
        """Create the member of the watchlist `name`, or add `audio` to them. `force` skips the same-voice check."""
        path = build_path("/v1/watchlists/{}/members/{}/enrollments", name, member_id)
        query = {"call_id": call_id, "force": force, **options}
        response = self._send("POST", path, query, audio=_select_upload(audio, call_id))
        return parse_result(MemberEnrollmentResult, response)

    def get_member(self, name: str, member_id: str) -> Member:
        """Return the member of the watchlist `name`, with their enrollments."""
        return parse_result(Member, self._send("GET", build_path("/v1/watchlists/{}/members/{}", name, member_id)))

    def list_members(self, name: str, *, limit: int | None = None, after: str | None = None) -> MemberPage:
        """Return a page of the members of the watchlist `name`, paged like `list_speakers`."""
        path = build_path("/v1/watchlists/{}/members", name)
        return parse_result(MemberPage, self._send("GET", path, {"limit": limit, "after": after}))

    def delete_member(self, name: str, member_id: str) -> None:
        """Erase the member of the watchlist `name`."""
        self._send("DELETE", build_path("/v1/watchlists/{}/members/{}", name, member_id))

    def delete_member_enrollment(self, name: str, member_id: str, enrollment_id: str) -> None:
        """Erase one enrollment of the member of the watchlist `name`."""
        path = build_path("/v1/watchlists/{}/members/{}/enrollments/{}", name, member_id, enrollment_id)
        self._send("DELETE", path)

    # Languages

    def identify_language(
        self,
        audio: AudioSource,
        candidates: str | Sequence[str] | None = None,
        *,
        router: str | None = None,
        **options: Unpack[AudioOptions],
    ) -> LanguageResult:
        """Identify the language of `audio` among `candidates`, or those of the stored `router`, or all languages."""
        query = {"candidates": join_identifiers(candidates), "router": router, **options}
        return parse_result(LanguageResult, self._send("POST", "/v1/languages/identify", query, audio={"audio": audio}))

    def list_languages(self) -> LanguageList:
        """Return the built-in and the enrolled languages."""
        return parse_result(LanguageList, self._send("GET", "/v1/languages"))

    def enroll_language(
        self, code: str, audio: AudioSource, **options: Unpack[AudioOptions]
    ) -> LanguageEnrollmentResult:
        """Add `audio`, of one speaker, to the language or dialect `code`, which must not be built in."""
        path = build_path("/v1/languages/{}/enrollments", code)
        return parse_result(LanguageEnrollmentResult, self._send("POST", path, options, audio={"audio": audio}))

    def list_language_enrollments(self, code: str) -> list[LanguageEnrollment]:
        """Return the enrollments of the language `code`."""
        response = self._send("GET", build_path("/v1/languages/{}/enrollments", code))
        return parse_result(RootModel[list[LanguageEnrollment]], response).root

    def delete_language_enrollment(self, code: str, enrollment_id: str) -> None:
        """Erase one enrollment of the language `code`."""
        self._send("DELETE", build_path("/v1/languages/{}/enrollments/{}", code, enrollment_id))

    def delete_language(self, code: str) -> None:
        """Erase the enrolled language `code`."""
        self._send("DELETE", build_path("/v1/languages/{}", code))

    def put_router(
        self, name: str, router: Router, *, if_match: str | None = None, if_none_match: str | None = None
    ) -> NamedRouter:
        """Create or replace the router `name`.

        Raises PreconditionFailedError if `if_match` is not its `etag`, or if `if_none_match` is `*` and it exists.
        """
        headers = {"If-Match": if_match, "If-None-Match": if_none_match}
        body = Router.model_validate(router).model_dump(mode="json")
        return parse_result(
            NamedRouter, self._send("PUT", build_path("/v1/routers/{}", name), json=body, headers=headers)
        )

    def get_router(self, name: str) -> NamedRouter:
        """Return the router `name`."""
        return parse_result(NamedRouter, self._send("GET", build_path("/v1/routers/{}", name)))

    def list_routers(self) -> RouterList:
        """Return all routers."""
        return parse_result(RouterList, self._send("GET", "/v1/routers"))

    def delete_router(self, name: str, *, if_match: str | None = None, if_none_match: str | None = None) -> None:
        """Delete the router `name`. The conditions are as in `put_router`."""
        headers = {"If-Match": if_match, "If-None-Match": if_none_match}
        self._send("DELETE", build_path("/v1/routers/{}", name), headers=headers)

    # Streams and calls

    def open_stream(
        self,
        *,
        encoding: Literal["pcm16", "mulaw", "alaw"] = "pcm16",
        sample_rate: int | None = None,
        call_id: str | None = None,
        speaker_id: str | None = None,
        watchlist: str | None = None,
        candidates: str | Sequence[str] | None = None,
        router: str | None = None,
        language: bool | None = None,
        early: bool | None = None,
        frequent_scores: bool | None = None,
        prompt: bool | None = None,
        max_seconds: float | None = None,
        condition: Condition | None = None,
        prior: float | None = None,
        cost_miss: float | None = None,
        cost_false_accept: float | None = None,
        **options: Unpack[VoiceOptions],
    ) -> CallStream:
        """Open a stream that scores mono audio as it arrives. `condition` and the costs are as in `verify`.

        Args:
            sample_rate: In Hz. Required for `pcm16`; 8000 by default for the other encodings.
            call_id: The id by which other requests can name the call.
            speaker_id: Verify the call against this speaker.
            watchlist: Screen the call against this list, until a member matches or the call ends.
            candidates: Identify the language among these codes.
            router: Identify the language with this stored router.
            language: If true, identify the language among all known languages.
            early: If false, continue until `finish`, even once the result is certain.
            frequent_scores: If true, every interim result has a new score, even if `early` is false.
            prompt: If false, the audio never opens with a recorded prompt, so routing does not wait for one to end.
            max_seconds: End the stream after this much audio.
        """
        query = {
            "encoding": encoding,
            "sample_rate": sample_rate,
            "call_id": call_id,
            "speaker_id": speaker_id,
            "watchlist": watchlist,
            "candidates": join_identifiers(candidates),
            "router": router,
            "language": language,
            "early": early,
            "frequent_scores": frequent_scores,
            "prompt": prompt,
            "max_seconds": max_seconds,
            "condition": condition,
            "prior": prior,
            "cost_miss": cost_miss,
            "cost_false_accept": cost_false_accept,
            **options,
        }
        connection = self._transport.open_websocket("/v1/stream", query)
        return CallStream(connection, encoding, self._transport.timeout_seconds)

    def get_call(self, call_id: str, *, wait: float = 0, since: datetime | None = None) -> CallResult:
        """Return the call's latest result, after up to `wait` seconds for the final one.

        A stream that started before `since`, which is UTC unless it has a time zone, is ignored.
        """
        path = build_path("/v1/calls/{}", call_id)
        return parse_result(CallResult, self._send("GET", path, {"wait": wait, "since": since}, wait_seconds=wait))

    def delete_call(self, call_id: str) -> None:
        """Erase the call's result and voiceprint, and end its stream."""
        self._send("DELETE", build_path("/v1/calls/{}", call_id))

    # Webhooks

    def put_webhook(
        self, name: str, url: str, *, events: Sequence[WebhookEventType] | None = None, rotate_secret: bool = False
    ) -> Webhook:
        """Create or update the webhook `name`, by default for all events. The result has `secret` only if it is new."""
        body = {"url": url} if events is None else {"url": url, "events": events}
        path = build_path("/v1/webhooks/{}", name)
        return parse_result(Webhook, self._send("PUT", path, {"rotate_secret": rotate_secret}, json=body))

    def get_webhook(self, name: str) -> Webhook:
        """Return the webhook `name`, with the state of its deliveries."""
        return parse_result(Webhook, self._send("GET", build_path("/v1/webhooks/{}", name)))

    def list_webhooks(self) -> WebhookList:
        """Return all webhooks."""
        return parse_result(WebhookList, self._send("GET", "/v1/webhooks"))

    def delete_webhook(self, name: str) -> None:
        """Delete the webhook `name` and its undelivered messages."""
        self._send("DELETE", build_path("/v1/webhooks/{}", name))

    # Operations

    def list_models(self) -> LoadedModels:
        """Return each loaded bundle, with its training data, measured error and margin."""
        return parse_result(LoadedModels, self._send("GET", "/v1/models"))

    def list_audit_events(
        self,
        *,
        limit: int | None = None,
        before: str | None = None,
        speaker_id: str | None = None,
        call_id: str | None = None,
        candidate_speaker_id: str | None = None,
        watchlist_member_id: str | None = None,
        subject: str | None = None,
        actor: str | None = None,
        action: Action | None = None,
    ) -> AuditPage:
        """Return up to `limit` matching events, newest first. Pass a page's `next` as `before` to continue."""
        filters = {
            "speaker_id": speaker_id,
            "call_id": call_id,
            "candidate_speaker_id": candidate_speaker_id,
            "watchlist_member_id": watchlist_member_id,
            "subject": subject,
            "actor": actor,
            "action": action,
        }
        return parse_result(AuditPage, self._send("GET", "/v1/audit", {"limit": limit, "before": before, **filters}))

    def check_liveness(self) -> Health:
        """Raise ServiceError unless the service is running."""
        return parse_result(Health, self._send("GET", "/healthz"))

    def check_readiness(self) -> Health:
        """Raise ServiceError unless the service can verify speakers."""
        return parse_result(Health, self._send("GET", "/readyz"))

    def get_metrics(self) -> str:
        """Return the metrics in the Prometheus text format."""
        return self._send("GET", "/metrics").text


def _select_upload(audio: AudioSource | None, call_id: str | None) -> dict[str, AudioSource]:
    if (audio is None) == (call_id is None):
        raise InvalidArgumentError("Give exactly one of audio and call_id.")
    return {} if audio is None else {"audio": audio}
