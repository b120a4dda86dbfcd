"""An in-memory index with one short vector per enrolled speaker, used to shortlist candidates for exact scoring."""

import math
import sys
from array import array
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from eigenvox.app.speakers.vector_table import VectorTable
from eigenvox.engine.arrays import Floats, Integers
from eigenvox.engine.speaker.margin_sample import GalleryMargins

MAX_BLOCKS_PER_MARGIN_UPDATE = 8  # about 0.1 s, for which searches wait


class SearchIndex:
    """Not thread-safe. A slot is a row of the vector table; a removed speaker's slot is erased and reused."""

    def __init__(self) -> None:
        self._vectors = VectorTable()
        self._id_by_slot: list[str] = []
        self._slot_by_id: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._slots_by_group: defaultdict[str, set[int]] = defaultdict(set)
        self._groups_by_slot: list[tuple[str, ...]] = []
        self._margins: GalleryMargins | None = None
        self._margin_by_slot = array("f")  # NaN until it is computed from `_margins`

    def add_speaker(self, speaker_id: str, vector: Floats, groups: Collection[str]) -> None:
        """Add the speaker with the index `vector` [width], replacing any earlier entry."""
        self.remove_speaker(speaker_id)
        if self._free_slots:
            slot = self._free_slots.pop()
            self._vectors.replace_vector(slot, vector)
        else:
            slot = len(self._id_by_slot)
            self._vectors.append_vector(vector)
            self._id_by_slot.append("")
            self._groups_by_slot.append(())
            self._margin_by_slot.append(0)
        self._id_by_slot[slot], self._slot_by_id[speaker_id] = speaker_id, slot
        self._groups_by_slot[slot], self._margin_by_slot[slot] = tuple(map(sys.intern, groups)), math.nan
        for group in groups:
            self._slots_by_group[group].add(slot)

    def remove_speaker(self, speaker_id: str) -> None:
        if (slot := self._slot_by_id.pop(speaker_id, None)) is None:
            return
        for group in self._groups_by_slot[slot]:
            self._slots_by_group[group].remove(slot)
            if not self._slots_by_group[group]:
                del self._slots_by_group[group]
        self._vectors.erase_vector(slot)
        self._id_by_slot[slot], self._groups_by_slot[slot] = "", ()
        self._free_slots.append(slot)

    def update_margins(self, margins: GalleryMargins) -> None:
        """Compute some of the speakers' margins that are not yet known. Until then, a speaker has the site's margin."""
        if margins is not self._margins:
            self._margins, self._margin_by_slot = margins, array("f", [math.nan]) * len(self._id_by_slot)
        for _ in range(MAX_BLOCKS_PER_MARGIN_UPDATE):
            if not (is_unknown := np.isnan(self._margin_by_slot)).any():
                break
            slots, vectors = self._vectors.read_block(int(is_unknown.argmax()))
            self._margin_by_slot[slots] = array("f", margins.get_speaker_margins(self._id_by_slot[slots], vectors))

    def select_slots(self, group: str | None, speaker_ids: Collection[str] | None) -> Integers:
        """Return the slots of the speakers in `group` and in `speaker_ids`. None disables a filter."""
        if speaker_ids is None and group is None:
            return np.delete(np.arange(len(self._id_by_slot)), self._free_slots)
        slots = self._slots_by_group.get(group or "", set())
        if speaker_ids is not None:
            id_slots = {self._slot_by_id[speaker_id] for speaker_id in speaker_ids if speaker_id in self._slot_by_id}
            slots = id_slots if group is None else id_slots & slots
        return np.fromiter(slots, np.intp, len(slots))

    def find_top_k(self, slots: Integers, query: Floats, top_k: int) -> list[str]:
        """Return the ids of the `top_k` of `slots`, unordered, by dot product with `query` [width] minus margin."""
        if len(slots) > top_k:
            scores = self._vectors.compute_scores(query)
            if self._margins:
                scores -= np.nan_to_num(self._margin_by_slot, nan=self._margins.estimate.site_margin)
            slots = slots[np.argpartition(scores[slots], -top_k)[-top_k:]]
        return self.get_speaker_ids(slots)

    def get_speaker_ids(self, slots: Integers) -> list[str]:
        return [self._id_by_slot[slot] for slot in slots.tolist()]
