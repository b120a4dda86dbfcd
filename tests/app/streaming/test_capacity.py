"""The admission logic, with a simulated clock and simulated jobs."""

import pytest

from eigenvox.app.streaming.capacity import CapacityModel, StreamCost

COSTS = {"verify": StreamCost(0.007, 0.04), "route": StreamCost(0.027, 0.1)}  # 0.01 and 0.03 cores with overhead


class Worker:
    def __init__(self, thread_count=1, core_count=None, scale=1):
        self.timestamp = 0
        self.model = CapacityModel(thread_count, core_count or thread_count, scale, lambda: self.timestamp)

    def admit_streams(self, kind, count=500, interval_seconds=0, job=None):
        """Offer `count` live streams and return how many are admitted. `job` is recorded after each offer."""
        admitted_count = 0
        for _ in range(count):
            if self.model.try_open(kind, COSTS[kind]):
                admitted_count += (is_live := self.model.try_admit_live(kind))
                if not is_live:
                    self.model.release(kind, is_live=False)
            self.timestamp += interval_seconds
            if job:
                self.model.record_job(kind, *job)
        return admitted_count

    def open_recordings(self, kind, count=500):
        return sum(self.model.try_open(kind, COSTS[kind]) for _ in range(count))


@pytest.mark.parametrize(("kind", "thread_count"), [("verify", 1), ("route", 1), ("verify", 4)])
def test_burst_is_limited_so_that_simultaneous_finals_are_on_time(kind, thread_count):
    admitted_count = Worker(thread_count).admit_streams(kind)
    assert 0.4 <= admitted_count * COSTS[kind].final_seconds / thread_count <= 0.6


def test_gradual_arrivals_fill_the_utilization_limit_in_any_mix():
    worker = Worker()
    assert worker.admit_streams("route", 10, interval_seconds=1) == 10
    assert worker.admit_streams("verify", interval_seconds=1) == pytest.approx(30, abs=1)
    assert worker.model.load == pytest.approx(1, abs=0.02)


def test_released_capacity_is_available_again():
    worker = Worker()
    admitted_count = worker.admit_streams("verify")
    for _ in range(admitted_count):
        worker.model.release("verify", is_live=True)
    assert worker.model.load == 0
    assert worker.admit_streams("verify") == admitted_count


@pytest.mark.parametrize(
    ("cpu_seconds", "wall_seconds", "expected_count"),
    [(0.7, 0.7, 60), (2.7, 2.7, 20), (0.3, 0.3, 100), (0.7, 1.4, 30)],
    ids=["as estimated", "more expensive", "cheaper", "half of the core is taken"],
)
def test_measurements_replace_the_initial_cost(cpu_seconds, wall_seconds, expected_count):
    admitted_count = Worker().admit_streams("verify", interval_seconds=1, job=(100, cpu_seconds, wall_seconds))
    assert admitted_count == pytest.approx(expected_count, rel=0.05)


def test_measured_finals_limit_the_next_burst():
    worker = Worker()
    worker.admit_streams("verify", 1)
    for _ in range(100):
        worker.model.record_job("verify", 25, 0.2, 0.2, is_final=True)
    worker.model.release("verify", is_live=True)
    assert worker.admit_streams("verify") == 2


def test_recordings_are_not_subject_to_the_burst_limit():
    assert Worker().open_recordings("route") == pytest.approx(20, abs=1)
    worker = Worker()
    worker.open_recordings("route", 10)
    assert worker.admit_streams("route") == Worker().admit_streams("route") < 10


def test_starved_worker_still_opens_a_batch_of_recordings():
    worker = Worker(thread_count=2)
    worker.admit_streams("route", 1, job=(1, 0.03, 100))
    assert 1 + worker.open_recordings("route") == 24


def test_threads_beyond_the_cores_add_no_capacity():
    assert Worker(thread_count=2, core_count=1).admit_streams("verify") == Worker().admit_streams("verify")
    assert Worker(core_count=0.5).admit_streams("verify", interval_seconds=1) == pytest.approx(30, abs=1)


def test_starved_worker_admits_one_stream_for_each_thread_and_recovers():
    worker = Worker(thread_count=2)
    worker.admit_streams("route", 1, job=(1, 0.03, 100))
    assert worker.admit_streams("route") == 1
    worker.timestamp += 60
    assert worker.admit_streams("route") >= 8


def test_scale_multiplies_the_capacity():
    assert Worker(scale=2).admit_streams("verify") == Worker(thread_count=2).admit_streams("verify")


def test_stream_is_refused_at_opening_once_a_large_burst_has_reached_the_limit():
    worker = Worker()
    worker.open_recordings("verify", 10)
    worker.admit_streams("verify")
    assert worker.model.load < 0.5
    assert worker.open_recordings("verify") == 0
