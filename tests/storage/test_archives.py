"""The binary format: what NumPy sees in it, and what `load` makes of a damaged or hostile one."""

import hashlib
import io
import json
import struct
import time
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fasttree import DecisionTreeClassifier, RandomForestClassifier, load, save

from forests import frame_problem

X, y = frame_problem(RandomForestClassifier, 40)
TREE = DecisionTreeClassifier(max_depth=3).fit(X, y)
FOREST = RandomForestClassifier(2, max_depth=2, max_features=None, random_state=0)
FOREST.fit(X, X["text"].fillna("a").clip(upper="c"), np.arange(40.0))
MIB = 2**20


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("archives") / "model.npz"


def saved(model, path):
    """Its arrays, as NumPy reads them."""
    save(model, path)
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def resealed(arrays):
    """With the checksum that the format's documentation defines."""
    header = json.loads(arrays["header"].tobytes())
    del header["sha256"]
    digest = hashlib.sha256(json.dumps(header, sort_keys=True, separators=(",", ":")).encode())
    for name in list(arrays)[1:]:
        digest.update(struct.pack("<q", len(arrays[name])) + arrays[name].tobytes())
    text = json.dumps(header | {"sha256": digest.hexdigest()})
    return arrays | {"header": np.frombuffer(text.encode(), np.uint8)}


def test_numpy_reads_the_arrays_and_the_header_is_the_rest_of_the_json(path):
    arrays = saved(TREE, path)
    assert list(arrays) == ["header", "nodes", "values", "levels", "unsmoothed"]
    assert arrays["nodes"].tobytes() == TREE.tree_.nodes.tobytes()
    assert_array_equal(arrays["values"], TREE.tree_.value[:, 0])
    save(TREE, path.with_suffix(".json"))
    document = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    header = json.loads(arrays["header"].tobytes())
    assert header.keys() == document.keys() - arrays.keys()
    assert all(header[key] == document[key] for key in header.keys() - {"sha256"})


@pytest.mark.parametrize("model", [TREE, FOREST])
def test_the_bytes_depend_on_neither_the_clock_nor_a_trip_through_json(model, path, monkeypatch):
    save(model, path)
    content = path.read_bytes()
    save(model, path.with_suffix(".json"))
    monkeypatch.setattr(time, "time", lambda: 1e9)
    save(load(path.with_suffix(".json")), path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("model", [TREE, FOREST])
def test_an_archive_may_be_compressed_and_renamed(model, path):
    np.savez_compressed(path, **resealed(saved(model, path)))
    assert_array_equal(load(path.rename(path.with_suffix(".bin"))).apply(X), model.apply(X))


def with_cell(arrays, name, field, index, value):
    array = arrays[name].copy()
    (array[field] if field else array)[index] = value
    return arrays | {name: array}


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("A pickle was run.",)


EDITS = {
    "checksum": lambda a: with_cell(a, "values", None, 0, 0.25),
    "not a fasttree model": lambda a: {"x": a["values"]},
    "lacks the 'levels": lambda a: {name: a[name] for name in a if name != "levels"},
    "unknown 'notes": lambda a: a | {"notes": np.zeros(1)},
    "values must be a 2-dim": lambda a: a | {"values": a["values"].astype(np.float32)},
    "in C order": lambda a: a | {"values": np.asfortranarray(a["values"])},
    "nodes must be a 1-dim": lambda a: a | {"nodes": np.array([Bomb()])},
    "not valid JSON": lambda a: a | {"header": a["header"][:99]},
    "not an earlier node": lambda a: resealed(with_cell(a, "nodes", "parent", 1, 2)),
    "feature out of range": lambda a: resealed(with_cell(a, "nodes", "feature", 0, 99)),
    "not finite": lambda a: resealed(with_cell(a, "values", None, 0, np.inf)),
    "level that its feature lacks": lambda a: resealed(with_cell(a, "levels", "code", -1, 999)),
    "lists of 3 numbers": lambda a: resealed(a | {"values": a["values"][:, :2].copy()}),
}


@pytest.mark.parametrize("model", [TREE, FOREST])
@pytest.mark.parametrize(("cause", "edit"), EDITS.items(), ids=EDITS)
def test_bad_archives_name_their_cause(model, cause, edit, path):
    np.savez(path, **edit(saved(model, path)))
    with pytest.raises(ValueError, match=cause):
        load(path)


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


@pytest.mark.parametrize(
    ("shape", "n_zeros", "method", "claimed_size", "cause"),
    [
        ((2 * MIB, 1), 16 * MIB, zipfile.ZIP_DEFLATED, None, "would unpack to"),
        ((2 * MIB, 1), 16 * MIB, zipfile.ZIP_DEFLATED, 1_000, "damaged"),
        ((1, 1), 8, zipfile.ZIP_STORED, 2**31 - 1, "would unpack to"),
        ((1, 1), 8, zipfile.ZIP_BZIP2, None, "compressed in a way"),
        ((2**40, 3), 8, zipfile.ZIP_STORED, None, "data of its shape"),
        ((-1, -1), 8, zipfile.ZIP_STORED, None, "data of its shape"),
        ((2**62, 0), 0, zipfile.ZIP_STORED, None, "data of its shape"),
    ],
)
def test_absurd_sizes_and_lies_about_them_are_refused_before_allocating(
    shape, n_zeros, method, claimed_size, cause, path
):
    arrays = saved(TREE, path)
    del arrays["values"]
    np.savez(path, **arrays)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("values.npy", npy_header(shape) + bytes(n_zeros), method)
        entry = archive.getinfo("values.npy")
        entry.file_size = claimed_size or entry.file_size
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


@settings(max_examples=300)
@given(data=st.data())
def test_fuzzed_bytes_are_refused_or_harmless(path, data):
    save(FOREST, path)
    content = path.read_bytes()
    # Checksums guard the middle, so half of the edits go to the zip directory at the end.
    start = data.draw(st.integers(0, len(content)) | st.integers(len(content) - 400, len(content)))
    stop = data.draw(st.sampled_from([start, start + 1, start + 2, len(content)]))
    path.write_bytes(content[:start] + data.draw(st.binary(max_size=2)) + content[stop:])
    with suppress(ValueError):
        save(load(path), path)
        assert path.read_bytes() == content
