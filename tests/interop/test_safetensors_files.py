"""The safetensors package reads what Gyre writes, and Gyre reads what it writes."""

import json
import os
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

COPY = Path(os.environ["GYRE_TOOLS"]) / "copy_checkpoint"
WIDENED = dict(f2="f4", i1="i4", i2="i4", u2="i4", u4="i8")


def copy(path):
    target = path.with_name("copy of " + path.name)
    return target, subprocess.run([COPY, path, target], capture_output=True, text=True)


def through_gyre(path):
    target, result = copy(path)
    assert result.returncode == 0, result.stdout + result.stderr
    return target


def metadata_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def checksum(path, metadata):
    """As docs/formats.md defines it."""
    data = b""
    for key in sorted(metadata.keys() - {"gyre.crc32"}, key=str.encode):
        data += f"{key}\0{metadata[key]}\0".encode()
    with safe_open(path, "numpy") as file:
        for name in sorted(file.keys(), key=str.encode):
            x = file.get_tensor(name)
            data += f"{name}\0{file.get_slice(name).get_dtype()}\0".encode()
            data += struct.pack(f"<{1 + x.ndim}q", x.ndim, *x.shape) + x.tobytes()
    return f"{zlib.crc32(data):08x}"


@pytest.fixture
def checkpoint(tmp_path):
    tensors = {"w": np.arange(6, dtype="f4").reshape(2, 3), "é": np.array(True), "n": np.array([7])}
    save_file(tensors, tmp_path / "given", {"note": 'a "b"\n\\ ü 😀'})
    return through_gyre(tmp_path / "given")


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (2, 1, 3, 5), (300, 1000)])
def test_every_type_keeps_its_values(tmp_path, shape):
    random, tensors = np.random.default_rng(0), {}
    for code in ["?", "u1", "i4", "i8", "f4", "f8", *WIDENED]:
        size = int(np.prod(shape)) * np.dtype(code).itemsize
        bits = random.integers(0, 2 if code == "?" else 256, size, dtype="u1")
        tensors[f'net.{code}/"größe"'] = bits.view(code).reshape(shape)
    save_file(tensors, tmp_path / "given")

    copied = load_file(through_gyre(tmp_path / "given"))
    assert copied.keys() == tensors.keys()
    for name, x in tensors.items():
        wider = WIDENED.get(x.dtype.str[1:], x.dtype)
        np.testing.assert_array_equal(copied[name], x.astype(wider), strict=True)


@pytest.mark.parametrize("dtype", ["F16", "BF16"])
def test_every_half_widens_exactly(tmp_path, dtype):
    bits = np.arange(1 << 16, dtype="u2")
    header = json.dumps({"x": dict(dtype=dtype, shape=[bits.size], data_offsets=[0, bits.nbytes])})
    path = tmp_path / "given"
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode() + bits.tobytes())
    with safe_open(path, "numpy") as file:
        assert file.get_slice("x").get_dtype() == dtype

    right = bits.view("f2").astype("f4") if dtype == "F16" else (bits.astype("u4") << 16).view("f4")
    x = load_file(through_gyre(path))["x"]
    np.testing.assert_array_equal(x, right, strict=True)
    np.testing.assert_array_equal(np.signbit(x), np.signbit(right))


def test_a_file_without_tensors_is_read_but_restores_nothing(tmp_path):
    save_file({}, tmp_path / "given")
    with pytest.raises(AssertionError, match="none of its tensors would be restored"):
        through_gyre(tmp_path / "given")


def test_metadata_holds_notes_version_and_checksum(checkpoint):
    metadata = metadata_of(checkpoint)
    assert metadata == {
        "note": 'a "b"\n\\ ü 😀',
        "gyre.format": "1",
        "gyre.crc32": checksum(checkpoint, metadata),
    }


def test_the_checksum_survives_rewriting_but_not_editing(checkpoint, tmp_path):
    tensors, metadata, path = load_file(checkpoint), metadata_of(checkpoint), tmp_path / "again"
    save_file(tensors, path, metadata)
    assert through_gyre(path).read_bytes() == checkpoint.read_bytes()

    tensors["w"] = tensors["w"] + 1
    save_file(tensors, path, metadata)
    assert f"{path}: damaged" in copy(path)[1].stdout
    save_file(tensors, path)
    assert load_file(through_gyre(path))["w"][0, 0] == 1


def test_a_later_format_is_not_called_damaged(checkpoint, tmp_path):
    metadata = metadata_of(checkpoint) | {"gyre.format": "2"}
    metadata["gyre.crc32"] = checksum(checkpoint, metadata)
    save_file(load_file(checkpoint), tmp_path / "later", metadata)
    assert "format 2, which needs a newer version" in copy(tmp_path / "later")[1].stdout
