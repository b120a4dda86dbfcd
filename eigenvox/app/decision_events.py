"""The audit events of scoring decisions, with the evidence that a dispute needs."""

import math
from dataclasses import replace

from eigenvox.app.results import AuditEvent
from eigenvox.app.store.audit import Actor
from eigenvox.engine.speaker.decision import Costs
from eigenvox.engine.speaker.results import IdentificationResult, VerificationResult, WatchlistResult


def create_verification_event(actor: Actor, speaker_id: str | None, result: VerificationResult) -> AuditEvent:
    event = actor.create_speaker_event("verify", speaker_id, result.reason or result.decision)
    return replace(event, llr=result.llr, threshold=result.threshold, margin=result.margin, bundle=result.bundle)


def create_identification_event(actor: Actor, result: IdentificationResult, costs: Costs) -> AuditEvent:
    """The scores are the best candidate's. `threshold` is the LLR that it needs if no other candidate competes."""
    event = actor.create_speaker_event("identify", result.speaker_id, result.reason or "identified")
    if not result.candidates:
        return replace(event, bundle=result.bundle)
    best = result.candidates[0]
    threshold = costs.with_margin(best.margin).threshold + math.log(result.gallery_size)
    return replace(
        event,
        candidate_speaker_id=best.speaker_id,
        llr=best.llr,
        threshold=threshold,
        margin=best.margin,
        bundle=best.bundle,
    )


def add_screening(event: AuditEvent, screening: WatchlistResult | None, is_new: bool = True) -> list[AuditEvent]:
    """Return `event` with the fields of `screening`, followed by a `watchlist_hit` event if its risk is high.

    `is_new` is false for a hit that has been recorded already.
    """
    if screening is None:
        return [event]
    fields = {
        "watchlist": screening.name,
        "watchlist_risk": screening.risk,
        "watchlist_member_id": screening.member_id,
        "watchlist_llr": screening.llr,
    }
    events = [event]
    if screening.risk == "high" and is_new:
        actor = Actor(event.actor, event.request_id, event.call_id)
        events.append(actor.create_speaker_event("watchlist_hit", event.speaker_id, event.action))
    return [replace(event, **fields) for event in events]  # type: ignore[arg-type]
