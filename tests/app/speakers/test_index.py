"""The search index and its 8-bit vectors, against float64 dot products."""

import numpy as np
import pytest

from eigenvox.app.speakers import vector_table
from eigenvox.app.speakers.index import SearchIndex
from eigenvox.app.speakers.vector_table import VectorTable
from eigenvox.engine.speaker.margin import MarginEstimate
from eigenvox.engine.speaker.margin_sample import NEIGHBOR_COUNT, GalleryMargins

WIDTH = 65


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(vector_table, "BLOCK_SIZE", 50)


@pytest.mark.parametrize("count", [1, 50, 170])
def test_scores_match_exact_dot_products_whatever_the_range_of_each_coordinate(count):
    rng = np.random.default_rng(0)
    ranges = 10 ** rng.uniform(-2, 2, WIDTH)
    vectors = (rng.normal(size=(count, WIDTH)) + rng.normal(0, 30, WIDTH)) * ranges
    vectors[:, 0] = 3
    query, table = rng.normal(size=WIDTH) / ranges, VectorTable()
    for vector in vectors:
        table.append_vector(vector)
    assert table.compute_scores(query.astype(np.float32)) == pytest.approx(vectors @ query, abs=0.05 * WIDTH**0.5)


def test_the_largest_codes_do_not_saturate_and_a_later_outlier_is_not_clipped():
    table = VectorTable()
    for sign in [1, -1] * 25:
        table.append_vector(np.full(WIDTH, sign))
    table.replace_vector(2, np.full(WIDTH, 40))
    table.erase_vector(3)
    assert table.compute_scores(np.ones(WIDTH, np.float32))[:4] == pytest.approx(WIDTH * np.array([1, -1, 40, 0]))


def test_searches_follow_random_additions_replacements_and_removals():
    rng, index, speakers = np.random.default_rng(0), SearchIndex(), {}
    for speaker_id in map(str, rng.integers(200, size=1000)):
        if rng.random() < 0.3:
            index.remove_speaker(speaker_id)
            speakers.pop(speaker_id, None)
        else:
            speakers[speaker_id] = rng.standard_normal(WIDTH, np.float32), ["gold"] if rng.random() < 0.5 else []
            index.add_speaker(speaker_id, *speakers[speaker_id])
    for group in (None, "gold"):
        expected_ids = [speaker_id for speaker_id, (_, groups) in speakers.items() if group in (None, *groups)]
        slots = index.select_slots(group, None)
        assert sorted(index.get_speaker_ids(slots)) == sorted(expected_ids)
        for speaker_id in expected_ids:
            assert index.find_top_k(slots, speakers[speaker_id][0], 1) == [speaker_id]


@pytest.mark.parametrize("count", [20, 120])
def test_a_shortlist_ranks_by_score_minus_the_latest_margin(count):
    """The first coordinate is the score. The sign of the second selects the sample's members, and so the margin."""
    index = SearchIndex()
    for number in range(count):
        index.add_speaker(str(number), np.array([number / count, (-1) ** number], np.float32), [])
    sample_queries = np.repeat(np.array([[0, 1], [0, -1]], np.float32), NEIGHBOR_COUNT, axis=0)

    def find_top_5():
        return set(map(int, index.find_top_k(index.select_slots(None, None), np.array([1, 0], np.float32), 5)))

    for even_margin, odd_margin, best_number in [(0, 3, count - 2), (3, 0, count - 1)]:
        estimate = MarginEstimate(np.repeat([even_margin, odd_margin], NEIGHBOR_COUNT))
        index.update_margins(GalleryMargins(estimate, {}, sample_queries))
        assert find_top_5() == set(range(best_number, best_number - 10, -2))
    index.add_speaker("999", np.array([3, -1], np.float32), [])
    assert 999 in find_top_5()
