"""Commits the audit events of one stream's results, before they are published."""

from dataclasses import replace

from eigenvox.app.decision_events import add_screening, create_verification_event
from eigenvox.app.store.audit import Actor, AuditTrail
from eigenvox.app.store.group_commit import defer_commits
from eigenvox.app.streaming.results import CallResult


class StreamAuditor:
    """Records the final result, every interim `accept`, and every other interim result that changes the decision.

    A watchlist hit is recorded once, with the first result that has it.
    """

    def __init__(self, audit: AuditTrail) -> None:
        self._audit = audit
        self._last_decision = "inconclusive"
        self._has_hit = False

    async def commit_result(self, actor: Actor, result: CallResult) -> None:
        """Return once the events of `result` are durable, or raise UnavailableError."""
        is_first_hit = not self._has_hit and result.watchlist is not None and result.watchlist.risk == "high"
        if result.error and result.speaker_id:
            # A deleted call's speaker may have been erased, so the id must not be written again.
            speaker_id = None if result.error.code == "call_deleted" else result.speaker_id
            event = actor.create_speaker_event("verify", speaker_id, result.error.code)
        elif result.speaker:
            decision, last_decision = result.speaker.decision, self._last_decision
            self._last_decision = decision
            if not (result.final or is_first_hit) and decision == last_decision != "accept":
                return
            event = create_verification_event(actor, result.speaker_id, result.speaker)
        elif result.watchlist and (result.final or is_first_hit):
            event = actor.create_speaker_event("screen", None, result.watchlist.risk)
        else:
            return
        events = add_screening(replace(event, interim=not result.final), result.watchlist, is_new=is_first_hit)
        self._has_hit |= is_first_hit
        async with defer_commits():
            self._audit.commit_events(*events)
