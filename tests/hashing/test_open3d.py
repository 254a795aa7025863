"""Programs written for Open3D's classes, run with theirs and with ours."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import voxlens as vx
from hashing.support import keys_of

o3c = pytest.importorskip("open3d").core
CPU = o3c.Device("CPU:0")
KEYS = keys_of(np.arange(300) * 7 % 200)
VALUES = [KEYS.astype(np.float32) / 2, KEYS[:, :1].astype(np.uint8)]


def entries(table):
    """Sorted by key, since Open3D promises no order of rows."""
    rows = table.active_buf_indices().to(o3c.int64)
    values = table.value_tensors() if hasattr(table, "value_tensors") else []
    arrays = [tensor[rows].numpy() for tensor in (table.key_tensor(), *values)]
    order = np.lexsort(arrays[0].T)
    return [(array[order], str(array.dtype), array.shape) for array in arrays]


def map_program(core):
    table = core.HashMap(
        init_capacity=10,
        key_dtype=o3c.int64,
        key_element_shape=(1,),
        value_dtype=o3c.int64,
        value_element_shape=o3c.SizeVector([1]),
        device=CPU,
    )
    keys = o3c.Tensor([100, 200, 400, 800, 100], o3c.int64, device=table.device)
    rows, mask = table.insert(keys=keys, values=keys * 2)
    yield str(rows.dtype), str(mask.dtype), np.sort(keys[mask].numpy())
    rows, mask = table.find(keys=o3c.Tensor([[200], [300]], o3c.int64))
    yield mask.numpy(), table.value_tensor()[rows[mask].to(o3c.int64)].numpy()
    rows, mask = table.activate(keys=o3c.Tensor([[1000], [200]], o3c.int64))
    table.value_tensor(value_buffer_id=0)[rows[mask].to(o3c.int64)] = o3c.Tensor([[7]], o3c.int64)
    yield table.erase(keys=o3c.Tensor([[400], [5]], o3c.int64)).numpy()
    table.reserve(capacity=50)
    yield table.size(), table.capacity(), table.is_cpu, table.is_cuda, table.device == CPU
    yield tuple(table.key_tensor().shape), tuple(table.value_tensor().shape)
    for twin in (table, table.clone(), table.cpu(), table.to(device=CPU, copy=True)):
        yield entries(twin)


def several_values(core):
    table = core.HashMap(
        10,
        o3c.int32,
        3,
        value_dtypes=(o3c.float32, o3c.uint8),
        value_element_shapes=((3,), (1,)),
    )
    table.insert(o3c.Tensor(KEYS), list_values=[o3c.Tensor(array) for array in VALUES])
    table.erase(o3c.Tensor(KEYS[:20]))
    return table


def blocks(core):
    table = core.HashMap(10, o3c.int16, [3], o3c.bool, [2, 2], CPU)
    flat = KEYS[:, [0, 0, 1, 1]] % 2 == 0
    table.insert(o3c.Tensor(KEYS.astype(np.int16)), [o3c.Tensor(flat)])
    return table


def just_keys(core):
    table = core.HashSet(init_capacity=10, key_dtype=o3c.int32, key_element_shape=[3], device=CPU)
    table.insert(keys=o3c.Tensor(KEYS))
    table.erase(keys=o3c.Tensor(KEYS[:20]))
    return table


def test_a_program_gives_the_same_results():
    assert_equal(list(map_program(vx)), list(map_program(o3c)))


@pytest.mark.parametrize("name", ["HashMap", "HashSet"])
def test_every_public_name_is_there(name):
    theirs = {each for each in dir(getattr(o3c, name)) if not each.startswith("_")}
    assert theirs <= set(dir(getattr(vx, name)))


@pytest.mark.parametrize("build", [several_values, blocks, just_keys])
def test_tables_and_files_go_both_ways(where, tmp_path, build):
    ours, theirs = build(vx), build(o3c)
    expected = entries(theirs)
    assert_equal(entries(ours), expected)

    theirs.save(file_name=str(tmp_path / "theirs"))
    loaded = type(ours).load(
        file_name=str(tmp_path / "theirs.npz"), array_type="open3d", device="cpu"
    )
    assert_equal(entries(loaded), expected)

    copy = type(ours).from_open3d(theirs, **where)
    assert copy.layout == where["layout"]
    assert_equal(entries(copy.to_open3d()), expected)
    ours.to(where["device"]).save(file_name=str(tmp_path / "ours"))
    assert_equal(entries(type(theirs).load(str(tmp_path / "ours.npz"))), expected)


def test_empty_tables_convert(tmp_path):
    theirs = o3c.HashMap(5, o3c.int32, 3, o3c.float32, 1)
    theirs.save(str(tmp_path / "empty.npz"))
    for ours in (vx.HashMap.from_open3d(theirs), vx.HashMap.load(tmp_path / "empty.npz")):
        assert ours.to_open3d().size() == len(ours) == 0


def test_what_cannot_be_converted_says_why():
    with pytest.raises(ValueError, match="7 columns"):
        vx.HashSet(1, np.int32, 7).to_open3d()
    with pytest.raises(TypeError, match="values have dtype float16"):
        vx.HashMap(1, np.int32, 3, np.float16, 1).to_open3d()
    with pytest.raises(TypeError, match="HashSet"):
        vx.HashMap.from_open3d(just_keys(o3c))


def test_rows_under_a_false_mask_differ_as_documented():
    for core, expected in [(o3c, [0, 0]), (vx, [1, -1])]:
        table = core.HashSet(4, o3c.int64, 1)
        table.insert(o3c.Tensor([5]))
        table.insert(o3c.Tensor([6]))
        rows = table.insert(o3c.Tensor([6]))[0], table.find(o3c.Tensor([7]))[0]
        assert [row.numpy()[0] for row in rows] == expected


def test_asarray_gives_and_takes_tensors(device):
    tensor = vx.asarray(vx.asarray(o3c.Tensor(KEYS), device), CPU, array_type="open3d")
    assert_array_equal(tensor.numpy(), KEYS, strict=True)
