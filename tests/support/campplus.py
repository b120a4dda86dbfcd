"""Checkpoints with CAM++'s architecture and seeded random weights, written without PyTorch."""

import hashlib
import pickle
import zipfile

import numpy as np

DENSE_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layer count and dilation


def write_random_checkpoint(path, seed=0):
    """Write a 28 MB checkpoint to `path` and return its SHA-256, for `CampPlusEmbedder(path, sha256)`."""
    return write_checkpoint(path, make_random_state(seed))


def make_random_state(seed=0):
    """Return a state dictionary with the published shapes, scaled so that activations have about unit variance."""
    rng, state = np.random.default_rng(seed), {}

    def add_convolution(name, *shape, gain=1.6, bias=False):
        weight = rng.standard_normal(shape, np.float32)
        weight -= weight.mean(axis=tuple(range(1, len(shape))), keepdims=True)  # zero-mean outputs after a ReLU
        state[f"{name}.weight"] = weight * np.float32(gain / np.sqrt(weight[0].size))
        if bias:
            state[f"{name}.bias"] = rng.normal(0, 0.2, shape[0])

    def add_batch_norm(name, size, variance=1.0, affine=True):
        if affine:
            state[f"{name}.weight"] = rng.uniform(0.8, 1.2, size) * rng.choice([1, -1], size, p=[0.998, 0.002])
            state[f"{name}.bias"] = rng.normal(1, 0.2, size)  # with a mean of 0 the network amplifies rounding
        state[f"{name}.running_mean"] = rng.normal(0, 0.1, size)
        state[f"{name}.running_var"] = variance * rng.uniform(0.8, 1.25, size)

    add_convolution("head.conv1", 32, 1, 3, 3, gain=1)
    add_batch_norm("head.bn1", 32, variance=4)
    for block in ("head.layer1.0", "head.layer1.1", "head.layer2.0", "head.layer2.1"):
        for index in (1, 2):
            add_convolution(f"{block}.conv{index}", 32, 32, 3, 3, gain=1.3)
            add_batch_norm(f"{block}.bn{index}", 32)
        if block.endswith("0"):
            add_convolution(f"{block}.shortcut.0", 32, 32, 1, 1, gain=1)
            add_batch_norm(f"{block}.shortcut.1", 32)
    add_convolution("head.conv2", 32, 32, 3, 3, gain=1)
    add_batch_norm("head.bn2", 32)
    add_convolution("xvector.tdnn.linear", 128, 320, 5)
    add_batch_norm("xvector.tdnn.nonlinear.batchnorm", 128)
    channels = 128
    for block, (layer_count, _) in enumerate(DENSE_BLOCKS, 1):
        for layer in range(1, layer_count + 1):
            prefix = f"xvector.block{block}.tdnnd{layer}"
            add_batch_norm(f"{prefix}.nonlinear1.batchnorm", channels)
            add_convolution(f"{prefix}.linear1", 128, channels, 1)
            add_batch_norm(f"{prefix}.nonlinear2.batchnorm", 128)
            add_convolution(f"{prefix}.cam_layer.linear_local", 32, 128, 3, gain=2.5)
            add_convolution(f"{prefix}.cam_layer.linear1", 64, 128, 1, gain=1, bias=True)
            add_convolution(f"{prefix}.cam_layer.linear2", 32, 64, 1, gain=1, bias=True)
            channels += 32
        add_batch_norm(f"xvector.transit{block}.nonlinear.batchnorm", channels)
        add_convolution(f"xvector.transit{block}.linear", channels // 2, channels, 1)
        channels //= 2
    add_batch_norm("xvector.out_nonlinear.batchnorm", channels)
    add_convolution("xvector.dense.linear", 192, 2 * channels, 1)
    add_batch_norm("xvector.dense.nonlinear.batchnorm", 192, affine=False)
    return {name: values.astype(np.float32) for name, values in state.items()}


def write_checkpoint(path, state):
    """Write the float32 arrays of `state` in the format of `torch.save`, and return the file's SHA-256."""
    items = b"".join(
        encode_value(name) + encode_tensor(name, values.size, 0, values.shape, np.array(values.strides) // 4)
        for name, values in state.items()
    )
    pickled = pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS + pickle.STOP
    return write_archive(path, pickled, {name: values.tobytes() for name, values in state.items()})


def write_archive(path, pickled, storages):
    """Write a checkpoint from the bytes of its pickle and of its `storages` by key, and return its SHA-256."""
    path.parent.mkdir(parents=True, exist_ok=True)
    members = {"data.pkl": pickled, "version": b"3\n"} | {f"data/{key}": data for key, data in storages.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)  # a fixed timestamp keeps the hash stable
    return hashlib.sha256(path.read_bytes()).hexdigest()


def encode_tensor(key, element_count, offset, shape, strides):
    """Return the pickle opcodes of a float32 tensor that is a view of the storage `key`."""
    storage_type = pickle.GLOBAL + b"torch\nFloatStorage\n"
    storage_id = [encode_value("storage"), storage_type, *map(encode_value, (key, "cpu", element_count))]
    storage = pickle.MARK + b"".join(storage_id) + pickle.TUPLE + pickle.BINPERSID
    layout = b"".join(map(encode_value, (offset, tuple(shape), tuple(map(int, strides)), False, {})))
    function = pickle.GLOBAL + b"torch._utils\n_rebuild_tensor_v2\n"
    return function + pickle.MARK + storage + layout + pickle.TUPLE + pickle.REDUCE


def encode_value(value):
    """Return the pickle opcodes of `value`, without the PROTO and STOP opcodes."""
    return pickle.dumps(value, protocol=2)[2:-1]
