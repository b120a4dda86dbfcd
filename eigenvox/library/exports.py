"""The public names of `eigenvox`."""

from eigenvox.app.errors import (
    ConflictError,
    ForbiddenError,
    InvalidRequestError,
    NotFoundError,
    PreconditionFailedError,
    ServiceError,
    UnauthorizedError,
    UnavailableError,
)
from eigenvox.app.groups import GroupPage
from eigenvox.app.languages.results import (
    Language,
    LanguageEnrollment,
    LanguageEnrollmentResult,
    LanguageList,
    RouterList,
)
from eigenvox.app.privacy.results import SpeakerExport
from eigenvox.app.results import AuditEvent, AuditPage, BundleInfo, Health, LoadedModels
from eigenvox.app.speakers.results import Enrollment, EnrollmentResult, OptOutPage, Speaker, SpeakerPage
from eigenvox.app.streaming.results import CallResult
from eigenvox.app.watchlists.results import Member, MemberEnrollmentResult, MemberPage, Watchlist, WatchlistList
from eigenvox.app.webhooks.results import Webhook, WebhookList
from eigenvox.engine.audio_quality import AudioQuality
from eigenvox.engine.errors import AudioError, BundleError, EigenvoxError, WeightsUnavailableError
from eigenvox.engine.language.results import LanguageCandidate, LanguageResult
from eigenvox.engine.language.routing import NamedRouter, Router, UnknownLanguageError
from eigenvox.engine.speaker.diarization_results import (
    DiarizationResult,
    DiarizedSpeaker,
    MultipleSpeakersError,
    SpeakerTurn,
)
from eigenvox.engine.speaker.results import Candidate, IdentificationResult, VerificationResult, WatchlistResult
from eigenvox.library.audio import AudioSource
from eigenvox.library.client.errors import ConnectionFailedError
from eigenvox.library.client.rest import Client
from eigenvox.library.client.stream import CallStream
from eigenvox.library.errors import InvalidArgumentError, VoiceprintError
from eigenvox.library.language_model import LanguageModel, load_language_model
from eigenvox.library.speaker_model import SpeakerModel, load_speaker_model
from eigenvox.library.voiceprint import Voiceprint

__all__ = [
    "AudioError",
    "AudioQuality",
    "AudioSource",
    "AuditEvent",
    "AuditPage",
    "BundleError",
    "BundleInfo",
    "CallResult",
    "CallStream",
    "Candidate",
    "Client",
    "ConflictError",
    "ConnectionFailedError",
    "DiarizationResult",
    "DiarizedSpeaker",
    "EigenvoxError",
    "Enrollment",
    "EnrollmentResult",
    "ForbiddenError",
    "GroupPage",
    "Health",
    "IdentificationResult",
    "InvalidArgumentError",
    "InvalidRequestError",
    "Language",
    "LanguageCandidate",
    "LanguageEnrollment",
    "LanguageEnrollmentResult",
    "LanguageList",
    "LanguageModel",
    "LanguageResult",
    "LoadedModels",
    "Member",
    "MemberEnrollmentResult",
    "MemberPage",
    "MultipleSpeakersError",
    "NamedRouter",
    "NotFoundError",
    "OptOutPage",
    "PreconditionFailedError",
    "Router",
    "RouterList",
    "ServiceError",
    "Speaker",
    "SpeakerExport",
    "SpeakerModel",
    "SpeakerPage",
    "SpeakerTurn",
    "UnauthorizedError",
    "UnavailableError",
    "UnknownLanguageError",
    "VerificationResult",
    "Voiceprint",
    "VoiceprintError",
    "Watchlist",
    "WatchlistList",
    "WatchlistResult",
    "Webhook",
    "WebhookList",
    "WeightsUnavailableError",
    "load_language_model",
    "load_speaker_model",
]
