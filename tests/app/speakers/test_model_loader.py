"""Which speaker bundle a store runs: fallbacks, their upgrade, superseded starters and migrated bundles."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest

from eigenvox.app.errors import UnavailableError
from eigenvox.app.speakers import model_loader
from eigenvox.app.store.bundles import BundleRepository
from eigenvox.app.store.transfer import export_store, import_store
from eigenvox.engine import loading
from eigenvox.engine.bundle import Bundle
from eigenvox.engine.errors import WeightsUnavailableError
from tests.support.stores import TEST_ACTOR, enroll, verify

CAMPPLUS, NEURAL, FAST = loading.DEFAULT_SPEAKER_STARTERS


def copy_with_header(bundle, **changes):
    return dataclasses.replace(bundle, header=bundle.header.model_copy(update=changes))


@pytest.fixture
def starters(monkeypatch, speaker_bundle, recalibrated_bundle, other_extractor_bundle):
    """Tiny stand-ins for the starters, by name. NEURAL and FAST share an extractor."""
    paths = {CAMPPLUS: other_extractor_bundle, NEURAL: recalibrated_bundle, FAST: speaker_bundle}
    starters = {name: copy_with_header(Bundle.load(path), name=name) for name, path in paths.items()}
    load_bundle = Bundle.load
    monkeypatch.setattr(Bundle, "load", lambda name: starters.get(name) or load_bundle(name))
    return starters


@pytest.fixture
def unavailable(starters, monkeypatch):
    """The set of starter names whose weights cannot be downloaded."""
    names = set()

    def fail_if_unavailable(bundle, _):
        if bundle.header.name in names:
            raise WeightsUnavailableError(f"No weights for {bundle.header.name}.")

    monkeypatch.setattr(loading, "fetch_bundle_weights", fail_if_unavailable)
    return names


@pytest.fixture
def fallback_service(open_service, unavailable):
    unavailable.update([CAMPPLUS, NEURAL])
    service = open_service(None)
    unavailable.clear()
    return service


def get_name(service):
    return service.speakers.system.bundle.header.name


def get_note(service):
    return service.bundles.get_fallback_note(service.speakers.fingerprint)


def list_switch_outcomes(service):
    return [event.outcome for event in service.audit.list_events(9, action="switch_bundle")]


@pytest.mark.parametrize(("names", "expected"), [([], CAMPPLUS), ([CAMPPLUS], NEURAL), ([CAMPPLUS, NEURAL], FAST)])
def test_new_store_uses_the_best_available_starter(open_service, unavailable, names, expected):
    unavailable.update(names)
    service = open_service(None)
    system, note = loading.load_default_speaker_system()
    assert get_name(service) == system.bundle.header.name == expected
    assert bool(note) == bool(get_note(service)) == bool(names)
    for name in names:
        assert f"No weights for {name}." in note
        assert note in get_note(service)


def test_empty_fallback_store_upgrades_as_weights_become_available(fallback_service, open_service, unavailable):
    def restart_without(*names):
        unavailable.clear()
        unavailable.update(names)
        model_loader.upgrade_fallback(fallback_service.bundles, None)
        return open_service(None)

    assert get_name(restart_without(CAMPPLUS, NEURAL)) == FAST
    service = restart_without(CAMPPLUS)
    assert get_name(service) == NEURAL
    assert get_note(service).startswith(f"{NEURAL} is used as a fallback.")
    service = restart_without()
    assert (get_name(service), get_note(service)) == (CAMPPLUS, None)
    assert list_switch_outcomes(service) == ["fallback_replaced"] * 2


def test_fallback_store_with_a_voiceprint_is_not_upgraded(fallback_service, open_service):
    enroll(fallback_service, "ann")
    model_loader.upgrade_fallback(fallback_service.bundles, None)
    assert get_name(open_service(None)) == FAST
    assert "No weights" in get_note(fallback_service)


def test_enrollment_during_the_download_cancels_the_upgrade(fallback_service, open_service, monkeypatch):
    monkeypatch.setattr(loading, "fetch_bundle_weights", lambda *_: enroll(fallback_service, "ann"))
    model_loader.upgrade_fallback(fallback_service.bundles, None)
    assert get_name(open_service(None)) == FAST


def test_bundle_chosen_by_name_is_not_upgraded(fallback_service, open_service):
    open_service(FAST).activate_named_bundles(TEST_ACTOR)
    model_loader.upgrade_fallback(fallback_service.bundles, None)
    service = open_service(None)
    assert (get_name(service), get_note(service)) == (FAST, None)


def test_replicas_upgrade_once_and_the_stale_replica_cannot_enroll(fallback_service, open_service):
    def start_replica(_):
        bundles = BundleRepository(fallback_service.database)
        model_loader.upgrade_fallback(bundles, None)
        return model_loader.load_store_system(bundles, None, None).bundle.header.name

    with ThreadPoolExecutor(3) as executor:
        assert set(executor.map(start_replica, range(3))) == {CAMPPLUS}
    assert list_switch_outcomes(fallback_service) == ["fallback_replaced"]
    with pytest.raises(UnavailableError, match="Restart this replica"):
        enroll(fallback_service, "ann")
    assert enroll(open_service(None), "ann").status == "enrolled"


def test_new_replica_adopts_the_bundle_that_another_saved_first(open_service, starters, monkeypatch):
    def save_from_another_replica(*_):
        monkeypatch.setattr(loading, "fetch_bundle_weights", lambda *_: None)
        open_service(FAST)

    monkeypatch.setattr(loading, "fetch_bundle_weights", save_from_another_replica)
    assert get_name(open_service(None)) == FAST


def test_superseded_starter_is_updated_without_reenrollment(fallback_service, open_service, starters, monkeypatch):
    enroll(fallback_service, "ann")
    old_fingerprint, note = fallback_service.speakers.fingerprint, get_note(fallback_service)
    monkeypatch.setitem(model_loader.SUPERSEDED_STARTERS, old_fingerprint, FAST)
    starters[FAST] = copy_with_header(starters[NEURAL], name=FAST)
    for service in (open_service(None), open_service(None)):
        assert service.speakers.fingerprint == starters[FAST].header.fingerprint != old_fingerprint
        assert verify(service, "ann").llr > 0
    assert (list_switch_outcomes(service), get_note(service)) == (["starter_updated"], note)
    assert open_service(old_fingerprint).speakers.fingerprint == old_fingerprint


def test_starter_with_another_extractor_supersedes_nothing(fallback_service, open_service, monkeypatch):
    monkeypatch.setitem(model_loader.SUPERSEDED_STARTERS, fallback_service.speakers.fingerprint, CAMPPLUS)
    assert get_name(open_service(None)) == FAST


def test_migration_that_changes_the_fingerprint(open_service, starters, tmp_path, monkeypatch):
    source = open_service(FAST, url=f"sqlite:///{tmp_path / 'source.db'}")
    enroll(source, "ann")
    export_store(source.database, tmp_path / "export.db", TEST_ACTOR)
    old_fingerprint, migrated = source.speakers.fingerprint, starters[NEURAL]
    import_store(tmp_path / "export.db", open_service(FAST).database, TEST_ACTOR)
    monkeypatch.setattr(Bundle, "from_bytes", lambda *_: migrated)

    for name in (None, old_fingerprint, None):
        service = open_service(name)
        assert (
            service.speakers.fingerprint
            == service.bundles.get_active_fingerprint("speaker")
            == migrated.header.fingerprint
        )
        assert verify(service, "ann").llr > 0
    assert list_switch_outcomes(service) == ["format_migrated"]
    assert old_fingerprint in [header.fingerprint for header in service.bundles.list_headers()]


@pytest.mark.parametrize(
    ("fingerprint", "extractor_fingerprint"),
    [("d8f9be6305182ab4", "6391d585f3c7756d"), ("4b061dd4c25208bd", "10af217bf1a71c17")],
)
def test_shipped_starter_keeps_the_extractor_of_release_0_1_0(fingerprint, extractor_fingerprint):
    assert (
        Bundle.load(model_loader.SUPERSEDED_STARTERS[fingerprint]).header.extractor_fingerprint == extractor_fingerprint
    )
