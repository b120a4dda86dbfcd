"""The endpoint that describes the loaded bundles."""

from fastapi import APIRouter

from eigenvox import __version__
from eigenvox.app.api.dependencies import RequireAnyScope, ServiceDep
from eigenvox.app.results import BundleInfo, LoadedModels
from eigenvox.app.service import Service
from eigenvox.app.speakers.served_bundle import ServedBundle

router = APIRouter(tags=["operations"])


@router.get("/v1/models", operation_id="list_models")
async def list_models(_: RequireAnyScope, service: ServiceDep) -> LoadedModels:
    """Each loaded bundle, with what it was trained on and its measured error."""
    return await service.executors.store.run(_describe_models, service)


def _describe_models(service: Service) -> LoadedModels:
    speakers = service.speakers
    dependent_counts = speakers.count_dependents()
    active_model, *earlier_models = (
        _describe_speaker_bundle(service, bundle, dependent_counts.get(bundle.fingerprint))
        for bundle in speakers.bundles
    )
    models = [active_model]
    if languages := service.languages:
        loader = languages.loader
        models.append(
            BundleInfo.from_header(
                loader.bundle.header,
                languages=languages.built_in_models.codes,
                measured_languages=languages.built_in_models.measured_codes,
                note=loader.unavailable_reason,
            )
        )
    return LoadedModels(
        version=__version__,
        models=models + earlier_models,
        speakers=speakers.reader.count_speakers(),
        speakers_needing_reenrolling=speakers.reader.count_needing_reenrollment(),
    )


def _describe_speaker_bundle(service: Service, bundle: ServedBundle, dependent_count: int | None) -> BundleInfo:
    estimate = bundle.margin_tracker.get_margins().estimate
    return BundleInfo.from_header(
        bundle.system.bundle.header,
        active=dependent_count is None,
        dependent_count=dependent_count,
        note=service.bundles.get_fallback_note(bundle.fingerprint),
        margin=estimate.site_margin,
        max_margin=estimate.speaker_margins.max(initial=estimate.site_margin),
        impostor_trials=estimate.impostor_trial_count,
        impostor_histogram=estimate.histogram,
        false_accept_rate=estimate.false_accept_rate,
        false_accept_rate_without_margin=estimate.false_accept_rate_without_margin,
    )
