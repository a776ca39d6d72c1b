"""Gyre reads what NumPy, zipfile and gzip write, and names the fault in what it cannot."""

import gzip
import io
import os
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

DUMP = Path(os.environ["GYRE_TOOLS"]) / "dump_arrays"
GYRE_TYPES = dict(f32="f4", f64="f8", i32="i4", i64="i8", u8="u1", bool="?")
WIDENED = dict(b1="?", u1="u1", i1="i4", u2="i4", i2="i4", i4="i4", u4="i8", i8="i8", u8="i8")
WIDENED |= dict(f2="f4", f4="f4", f8="f8")
IDX_CODES = dict(u1=8, i1=9, i2=11, i4=12, f4=13, f8=14)


def npy(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def npz(arrays, save=np.savez):
    out = io.BytesIO()
    save(out, **arrays)
    return out.getvalue()


def zipped(members, method=zipfile.ZIP_STORED, comment=b""):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        archive.comment = comment
        for name, content in members:
            archive.writestr(name, content)
    return out.getvalue()


def idx(array):
    code = IDX_CODES[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def sample(code, shape=(3, 4, 5)):
    """Distinct values that include the ends of the type's range."""
    dtype, count = np.dtype(code), int(np.prod(shape))
    if dtype.kind == "b":
        return (np.arange(count) % 3 == 0).reshape(shape)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        ends = [limits.min, limits.max, limits.smallest_subnormal, -0.0, np.inf]
    else:
        ends = [np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)]
    values = np.concatenate([np.array(ends, dtype), (np.arange(count) % 101 + 1).astype(dtype)])
    return values[:count].astype(dtype).reshape(shape)


@pytest.fixture
def gyre(tmp_path):
    return Reader(tmp_path / "data.bin")


class Reader:
    def __init__(self, path):
        self.path = path

    def run(self, content, names):
        self.path.write_bytes(content)
        return subprocess.run([DUMP, self.path, *names], capture_output=True, check=False)

    def reads(self, content, expected, names=()):
        if not isinstance(expected, dict):
            expected = {"": expected}
        result = self.run(content, names)
        assert (result.returncode, result.stderr) == (0, b""), result.stdout
        rows = [line.split("\t") for line in result.stdout.decode().split("\n")[:-1]]
        assert [row[0] for row in rows] == list(expected)
        for (name, dtype, sizes, data), array in zip(rows, expected.values()):
            wide = np.dtype(WIDENED[array.dtype.str[1:]])
            assert np.dtype(GYRE_TYPES[dtype]) == wide, name
            assert tuple(map(int, sizes.split())) == array.shape, name
            assert bytes.fromhex(data) == array.astype(wide).tobytes(order="C"), name

    def refuses(self, content, cause, names=()):
        result = self.run(content, names)
        assert (result.returncode, result.stderr) == (1, b"")
        assert result.stdout.decode().startswith(f"{self.path}: ")
        assert cause in result.stdout.decode()


def every_form():
    return {
        f"{code}_{ending}_{order}": np.asarray(sample(code), byte_order + code, order)
        for code in WIDENED
        for ending, byte_order in (("little", "<"), ("big", ">"))
        for order in "CF"
    }


@pytest.mark.parametrize("code", WIDENED)
def test_npy_of_each_type(gyre, code):
    array = sample(code)
    gyre.reads(npy(array), array)
    gyre.reads(npy(np.asarray(array, ">" + code, "F")), array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_of_every_type_byte_order_and_layout(gyre, save):
    arrays = every_form()
    gyre.reads(npz(arrays, save), arrays)
    gyre.reads(gzip.compress(npz(arrays, save)), arrays)


def test_every_half(gyre):
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    halves = halves[~np.isnan(halves)]
    gyre.reads(npy(halves), halves)


def test_shapes(gyre):
    shapes = [(), (1,), (0,), (3, 0, 2), (0, 5), (2,) * 8, (1, 7, 1), (130, 70)]
    arrays = {
        f"{i}{order}": np.asarray(sample("i2", shape), order=order)
        for i, shape in enumerate(shapes)
        for order in "CF"
    }
    gyre.reads(npz(arrays), arrays)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions(gyre, version):
    gyre.reads(npy(sample("f4"), version), sample("f4"))


def test_large_files_are_mapped_or_unpacked(gyre):
    array = np.random.default_rng(0).random((600, 500), "f4")
    gyre.reads(npy(array), array)
    gyre.reads(gzip.compress(npy(array), 1), array)
    gyre.reads(npz(dict(a=array)), dict(a=array))
    zeros = np.zeros(3 << 20, "u1")  # as near as deflate gets to its best ratio
    gyre.reads(gzip.compress(npy(zeros), 9), zeros)


def test_gzip_in_several_members_and_padded(gyre):
    content = npy(sample("f8"))
    parts = [content[:3], content[3:200], b"", content[200:]]
    gyre.reads(b"".join(map(gzip.compress, parts)) + bytes(9), sample("f8"))


@pytest.mark.parametrize("code", IDX_CODES)
def test_idx(gyre, code):
    gyre.reads(idx(sample(code)), sample(code))
    gyre.reads(gzip.compress(idx(sample(code))), sample(code))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_zip64(gyre, monkeypatch, save):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # as if these were past 2 GiB
    arrays = dict(a=sample("f4"), b=sample("i8"), c=sample("u1"))
    content = npz(arrays, save)
    assert b"PK\6\6" in content
    gyre.reads(content, arrays)


def test_npz_written_to_a_pipe(gyre):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    out, arrays = Pipe(), dict(a=sample("f4"), b=sample("i2"))
    np.savez_compressed(out, **arrays)
    assert b"PK\7\x08" in out.getvalue()
    gyre.reads(out.getvalue(), arrays)


def test_npz_packed_by_hand(gyre):
    a, b = sample("f4"), sample("i4")
    members = [("set/", b""), ("set/größe.npy", npy(a)), ("README", b"text"), ("b.c.npy", npy(b))]
    members += [("__MACOSX/set/._größe.npy", b"\0\5\x16\7")]
    gyre.reads(zipped(members, comment=b"a comment"), {"set/größe": a, "b.c": b})


def test_names_pick_arrays_and_pass_over_the_rest(gyre):
    a, b = sample("f4"), sample("i4", (7,))
    content = npz(dict(a=a, notes=np.array(["text"]), b=b))
    gyre.reads(content, dict(b=b, a=a), names=["b", "a"])
    gyre.refuses(content, "notes: text of type '<U4' cannot be read")
    gyre.refuses(content, 'no array is called "c"; there are: "a" "b" "notes"', names=["c"])
    gyre.refuses(npy(a), "one array without a name", names=["a"])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}], object), "pickled Python objects"),
        (np.zeros(2, "c8"), "complex numbers"),
        (np.zeros(2, "M8[s]"), "dates"),
        (np.zeros(2, "S3"), "text"),
        (np.zeros(2, "i4,f4"), "structured arrays"),
        (np.array([1, 2**63], "u8"), "element 1 is too large for i64"),
        (np.array([0, 1, 2], "u1").view("?"), "element 2 is neither 0 nor 1"),
        (np.zeros((1,) * 9), "more than 8 axes"),
    ],
)
def test_arrays_that_cannot_be_held(gyre, array, cause):
    gyre.refuses(npy(array), cause)


def test_two_arrays_saved_to_one_file(gyre):
    gyre.refuses(npy(sample("f4")) * 2, "there is more than the 368 bytes")


def test_archives_that_cannot_be_read(gyre):
    member = ("a.npy", npy(sample("f4")))
    gyre.refuses(zipped([member], zipfile.ZIP_BZIP2), "a: is compressed by zip method 12")
    gyre.refuses(zipped([("a.npy", b"1,2,3\n")]), "a: is not in npy format")
    gyre.refuses(zipped([("a.csv", b"1,2,3\n")]), "holds no npy file")
    gyre.refuses(npz({}), "holds no npy file")
    with pytest.warns(UserWarning, match="Duplicate"):
        gyre.refuses(zipped([member, member]), 'two arrays are called "a"')


def patched(content, marker, offset, value):
    at = content.index(marker) + offset
    return content[:at] + value + content[at + len(value) :]


def test_damaged_archives(gyre):
    content = zipped([("a.npy", npy(sample("f4")))])
    entry, end, huge = b"PK\1\2", b"PK\5\6", b"\xf0\xff\xff\x7f"
    gyre.refuses(content[:-30], "truncated")
    gyre.refuses(patched(content, b"NUMPY", 200, b"\xff"), "a: damaged: its checksum is wrong")
    gyre.refuses(patched(content, entry, 8, b"\1"), "a: is encrypted")
    gyre.refuses(patched(content, entry, 20, huge), "runs past the end")
    gyre.refuses(patched(content, entry, 24, huge), "the zip directory says 2147483632")
    gyre.refuses(patched(content, entry, 42, b"\1"), "not where the directory says")
    gyre.refuses(patched(content, entry, 46, b"b"), "name is not the one in the directory")
    gyre.refuses(patched(content, end, 4, b"\1"), "split zip archive")
    gyre.refuses(patched(content, end, 10, b"\0"), "size and count disagree")
    gyre.refuses(patched(content, end, 10, b"\2"), "entry of the directory is missing")
    gyre.refuses(patched(content, end, 16, huge), "directory lies outside")

    start, stop = content.index(entry), content.index(end)
    repeated = content[:start] + content[start:stop] * 3 + content[stop:]
    gyre.refuses(patched(repeated, end, 10, b"\3"), "members overlap")


def test_damaged_gzip(gyre):
    content = gzip.compress(npy(sample("f4")))
    gyre.refuses(content[:-3], "truncated")
    gyre.refuses(content[:-8] + bytes(4) + content[-4:], "incorrect data check")
    gyre.refuses(content + b"junk", "damaged")


def test_names_reach_messages_without_control_characters(gyre):
    gyre.refuses(zipped([("\x1b[2J.npy", b"nothing")]), "?[2J: is not in npy format")
