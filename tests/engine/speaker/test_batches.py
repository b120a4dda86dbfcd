import numpy as np

from eigenvox.engine.arrays import FLOAT16_MIN_SIZE, unpack_arrays
from eigenvox.engine.speaker.batches import SpeakerModels


def test_deserialized_models_equal_those_that_safetensors_reads():
    rng = np.random.default_rng(0)
    models = SpeakerModels(
        (rng.normal(size=(3, FLOAT16_MIN_SIZE + 1)), rng.normal(size=(3, 7))), rng.random((3, 2, 2)), rng.random((3, 5))
    )
    contents = [models[[index]].to_bytes() for index in range(len(models))]
    loaded = SpeakerModels.from_bytes(contents)
    arrays = (*loaded.vectors, loaded.cohort_stats, loaded.quality_measures)
    for name, array in zip(("0", "1", "spreads", "traits"), arrays, strict=True):
        expected = np.concatenate([unpack_arrays(content)[name] for content in contents])
        np.testing.assert_array_equal(array, expected, strict=True)
