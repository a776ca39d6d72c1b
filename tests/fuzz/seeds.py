"""`seeds.py PARSER FOLDER` writes sound inputs to FOLDER/corpus, and words to FOLDER/dictionary."""

import copy
import datetime
import gzip
import io
import json
import pathlib
import struct
import sys
import zipfile

import numpy as np

TYPES = ["?", "u1", "i1", "<i2", ">u2", "<i4", ">u4", "<i8", "<u8", "<f2", ">f4", "<f4", ">f8"]
SHAPES = [(), (0,), (3,), (2, 3), (2, 0, 2), (1, 2, 1, 2, 1, 1, 1, 2)]


def arrays():
    for i, dtype in enumerate(TYPES):
        for shape in SHAPES[i % 2 :: 2]:
            yield np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, "CF"[i % 3 % 2])


def npy_bytes(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version)
    return out.getvalue()


def npy():
    seeds = [npy_bytes(array, (1 + i % 3, 0)) for i, array in enumerate(arrays())]
    words = ["'descr'", "'fortran_order'", "'shape'", "True", "False", "4294967296", "L", *TYPES]
    return [*seeds, gzip.compress(seeds[0][:9]) + gzip.compress(seeds[0][9:]) + b"\0"], words


def npz():
    seeds = []
    for i, array in enumerate(arrays()):
        out = io.BytesIO()
        zipfile.ZIP64_LIMIT = 2**31 if i % 3 else 0
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED if i % 2 else zipfile.ZIP_STORED) as z:
            for name in ["x.npy", "y.npy", "notes.txt", "__MACOSX/x.npy"][: 1 + i % 4]:
                z.writestr(zipfile.ZipInfo(name), npy_bytes(array), z.compression)
            z.comment = b"!" * (i % 5)
        seeds.append(out.getvalue())
    return seeds, ["PK\3\4", "PK\1\2", "PK\5\6", "PK\6\6", "PK\6\7", ".npy", b"\xff" * 4]


def idx():
    codes = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
    seeds = [
        struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)
        + np.ones(shape, dtype).tobytes()
        for code, dtype in codes.items()
        for shape in SHAPES
    ]
    return [*seeds, gzip.compress(seeds[3])], [b"\xff" * 4, b"\x80\0\0\0", b"\0\1\0\0"]


def safetensors():
    widths = {"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F16": 2, "BF16": 2, "I16": 2, "U16": 2}
    widths |= {"F32": 4, "I32": 4, "U32": 4, "F64": 8, "I64": 8}
    own = ["global_step", "random/counter", "gyre/iterator"]
    notes = {"note": "é😀\n", "other": ""}

    def file(tensors, notes=None):
        header, end = {"__metadata__": notes}, 0
        for name, dtype, shape in tensors:
            start, end = end, end + int(np.prod(shape)) * widths[dtype]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
        return json.dumps(header).encode() + b"\0" + bytes(end)

    seeds = [file([("a/b", t, SHAPES[i % 6]), ("w", "F32", [2])]) for i, t in enumerate(widths)]
    seeds += [file([(name, "I64", [])], notes) for name in own]
    seeds += [file([("gyre/iterator", "I64", [size])]) for size in (8, 16, 24)]
    seeds += [file([], {"gyre.format": "1", "gyre.crc32": "00000000"})]
    whole = [struct.pack("<Q", s.index(0)) + s.replace(b"\0", b"", 1) for s in seeds[:3]]
    keys = ["dtype", "shape", "data_offsets", "__metadata__", *own, *widths]
    words = [*map(json.dumps, keys), "null", "true", "1e3", "-0.0", "4294967296", "\\ud83d", "\\u0"]
    return seeds + whole, words


def state():
    """Checkpoints with what fuzz_exported_state.c looks for."""
    seeds, words = safetensors()
    kept = {"dtype": "I32", "shape": [2, 3], "data_offsets": [0, 24]}
    counter = {"dtype": "I64", "shape": [], "data_offsets": [24, 32]}
    weight = {"dtype": "F32", "shape": [2], "data_offsets": [32, 40]}
    noted = {"__metadata__": {"gyre.rate/sgd/step": "4014000000000000 3fb999999999999a"}}
    noted["sgd/step"] = {"dtype": "I64", "shape": [], "data_offsets": [40, 48]}
    header = json.dumps({"a/b": kept, "random/counter": counter, "w": weight, **noted})
    return [*seeds, header.encode() + b"\0" + bytes(range(48))], [*words, "sgd_1", "gyre.for_inference"]


def tables():
    dates = ["%Y-%m-%d", "%d/%m/%y", "%m.%d.%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.5+01:00", "%d-%b"]
    dates += ["%B %Y", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%d", "%Y", "%Y-%m", "%s", "%d/%m/%Y;%H:%M"]
    numbers = ["{}", '"1,23{}.5"', "({}.5)", "${}", "{}%", "{},5", "1 23{}", "-{}e-2"]
    for i, form in enumerate(dates):
        step = datetime.timedelta(days=366 if form == "%Y" else 31 if "d" not in form else 1)
        separator = ";" if ";" in form else ";\t|"[i % 3]
        rows = [["date", *["time"] * (";" in form), "a", "b", "c"]]
        for row in range(14):
            time = (datetime.datetime(2020, 1, 9) + row * step).strftime(form)
            rows.append([time, numbers[i % 8].format(row % 10), "xy"[row % 2], str(row % 3 or "NA")])
        yield "\n".join(separator.join(row) for row in rows)
    yield "sep=,\r\nA title\r\n\r\na,b\r\n" + '"good, ""é""\nthing",yes\r\nbad 日本,no\r\n' * 6
    yield "a,b\n" + "".join(f"{i},{i % 2}\n" for i in range(14))


def csv():
    seeds = [text.encode() for text in tables()]
    text = seeds[-1].decode() + "é,1\n"
    seeds += [text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")]
    words = ["NaN", "1e308", "1e-320", "9999", "Q1", "W01", "Feb", "UTC", "Z", "PM", "24:00", "Total"]
    return [*seeds, gzip.compress(seeds[0])], [*words, "\u0301", "\u00a0", "\ufeff", "€", "−", '""']


def series():
    """The first byte of a seed chooses the flags, as tests/cli/fuzz_command_series.c says."""
    start, hour = datetime.datetime(2023, 10, 28, 21), datetime.timedelta(hours=1)
    forms = {"%Y-%m-%d %H:%M": 0.5, "%Y-%m-%dT%H:%M+02:00": 6, "%d/%m/%Y": 24, "%Y%m%d": 168}
    forms |= {"%s": 1, "%b %Y": 731, "%Y-%m-15": 2192, "%Y": 8766, "%d.%m.%Y %H:00 - 23:00": 1}
    seeds = []
    for i, (form, step) in enumerate(forms.items()):
        times = [start + n * step * hour for n in range(18) if n % 7 != 5]
        rows = [f"{t:{form}},{n % 5},{n % 3 or ''},{'xy'[n % 2]}" for n, t in enumerate(times)]
        seeds.append(bytes([64 * (i % 2) + i % 4]) + "\n".join(["date,y,z,k", *rows]).encode())
        both = [f"{s},1,{row}" for s in "ab" for row in rows[:9]]
        seeds.append(bytes([4 * (i % 3) + 32 * (i % 2)]) + "\n".join(["s,t,date,y,z,k", *both]).encode())
    spread = "".join(f"{2020 + n // 4},{n % 4 + 1},{n % 2 + 1},{n},{n}\n" for n in range(12))
    seeds += [b"\0year,month,day,hour,y\n" + spread.encode(), b"\x30a,b,c,d,y\n" + spread.encode()]
    seeds += [b"\4s,2020-01,2020-02,2020-03\na,1,2,\nb,,3,4", b"\0year,Jan,Feb,Mar\n2020,1,2,3\n2021,4,,"]
    seeds += [b"\0date,y\n" + b"".join(b"2023-10-29 0%d:00,1\n" % h for h in (0, 1, 2, 2, 3))]
    seeds += [b"\0date,y\n" + b"".join(b"%d,1\n" % (45000 + n * n) for n in range(9))]
    days = {"times": "dates", "origin": "345600", "step": "86400", "open_and_closed": [6, 1]}
    months = {"times": "dates", "origin": "0", "step": "1314900", "months": 1, "day": 1}
    stored = [days | {"closed_months": 3, "offset": 3600}, months | {"second_day": 15}]
    words = ["week", "quarter", "minute", "time", "store", "Q1", "W53", "24:00", " to ", "yes", "NA"]
    return [*seeds, *(json.dumps(c).encode() for c in stored)], [*words, "9999", "1e99", "-05:00"]


def json_rows():
    rows = [{"a": i * 1.5, "b": ["x", i], "c": {"d": None, "e": [{"f": True}]}} for i in range(6)]
    rows += [{"b": "é\n\0😀", "a": float("nan")}, {}]
    seeds = ["\n".join(map(json.dumps, rows)), json.dumps(rows, indent=1)]
    words = ["null", "true", "NaN", "-Infinity", "1e999", "\\u0000", "\\ud83d", '"a":', "[]", "{}"]
    return [b"\0" + seed.encode() for seed in seeds], words


def layouts():
    rows = "".join(f"2024-01-{i + 1:02},{-200 if i % 5 == 4 else i}K,x{i % 2}\n" for i in range(12))
    seeds = [rows, "0,1,2\n" + rows, f"Title\n\ndate,a,b,c\n,kg\n{rows}Total,66K\n\nSource: x, 1\n"]
    seeds += [
        "__label__x __label__y one two\n\nthree __label__x\n",
        'a\tb\n"x\t1\ny"\t2\nz\t9999\n',
    ]
    seeds += ["id,2019,2020,2021\n" + "".join(f"s{i}{',7' * (i % 3 + 1)}\n" for i in range(9))]
    words = [
        "__label__",
        "Total",
        "Average",
        "Source",
        "-999",
        "9999",
        "bn",
        "label",
        "date",
        '"',
        "NA",
    ]
    return [bytes([i]) + seed.encode() for seed in seeds for i in (0, 1, 2, 5, 33)], words


def workbook():
    """The harness takes parts between NULs, and zips them. The last seed is zipped already."""
    sys.path.append(str(pathlib.Path(__file__).parents[1] / "cli"))
    import workbooks

    rows = [["date", "a", "b"], *([datetime.date(2024, 1, i + 1), i / 3, i > 1] for i in range(3))]
    rows += [[], [datetime.time(7), workbooks.Raw("><f>A1</f><v>0</v>"), "x_x000D_"]]
    merged = '<mergeCells><mergeCell ref="C1:C4"/></mergeCells>'
    books = [
        workbooks.parts_of(rows, after_cells=merged, after_sheets='<calcPr fullCalcOnLoad="1"/>'),
        workbooks.parts_of(rows, inline=True, rich=True, references=False, date_format="[h]:mm"),
        workbooks.parts_of({"x": [["a"]], "y": rows}, prefix=True, from_1904=True, folder="../xl/"),
    ]
    seeds = ["\0".join(item for part in book.items() for item in part).encode() for book in books]
    words = [
        't="s"',
        't="b"',
        't="str"',
        ' r="XFD9"',
        ' s="1"',
        "<c>",
        "<row>",
        "<v>1e9</v>",
        "<f/>",
    ]
    words += ["hidden", "_xD800_", "<!DOCTYPE a>", "<si/>", "../", "yyyy"]
    return [
        bytes([i % 2]) + seed for i, seed in enumerate([*seeds, workbooks.zipped(books[0])])
    ], words


def model():
    options = {"cell": "gru", "layers": 1, "window": 3, "dropout": 0.1, "rate": 0.01, "batch": 8}
    options |= {"holdout": 0.2, "seed": 0, "missing": None, "text": "b", "label": "c"}
    options |= {"weight": None, "balance": False, "target": "a", "horizon": 2}
    options |= {"time": None, "inputs": None}
    rest = {
        "text": {"vocabulary": ["a", "é", "\n"]},
        "classify": {"vocabulary": ["x", "y"], "classes": ["1", "2"]},
        "tag": {"vocabulary": ["l:x"], "classes": ["B-a", "I-a", "O"]}
        | {"facts": {"scheme": "BIO", "words": [["x"], [], ["y"]]}},
        "forecast": {"columns": ["a", "c"], "scales": [1.5, 2]},
    }
    data = {"file": "x.csv", "training": 9, "held_out": 3, "fingerprint": "0"}
    notation = {"encoding": None, "decimal": "point", "dates": "auto"}
    history = [{"step": i, "training": {"loss": 2}, "held_out": {"loss": i}} for i in (1, 2)]
    seeds = [
        json.dumps(
            {"format": 1, "task": task, "options": options | {"size": size}, "data": data}
            | {"length": {"epochs": 1, "steps": None, "patience": 5}, **rest[task]}
            | {"notation": notation},
            separators=",:",
        ).encode()
        + b"\0"
        + json.dumps(history).encode()
        for task in rest
        for size in (2, 64)
    ]
    keys = [*options, *rest, *data, *notation, "vocabulary", "classes", "lstm", "norm-lstm"]
    keys += ["simple", "comma", "dmy"]
    return seeds, [*map(json.dumps, keys), "null", "true", "1e999", "1e-300", "[]", "{}", "\\u0000"]


def corpus():
    forms = ["{w}\t{t}", "{w} NN {t}", "{i}\t{w}\t_\t{t}" + "\t_" * 6, "{s} {w} {t}", "{t} {w}"]
    forms += ['"{w}"\t"{t}"', "{w},{t}", "{s};{w};{t}", "{w}"]
    heads = ["", "-DOCSTART- -X- O\n\n", "# text = a\n1-2\tx" + "\t_" * 8 + "\n", "", "<s>\n"]
    heads += ["word\ttag\n", "a,b\n", "sent;word;tag\n", ""]
    pairs = [("Ada", "B-X"), ("Li", "I-X"), ("#", "O"), ("é", "_"), ("東京", "S-Y")]
    seeds = [
        head
        + "\n".join(
            "".join(form.format(s=s, i=i, w=w, t=t) + "\n" for i, (w, t) in enumerate(pairs[:s], 1))
            for s in (3, 4, 5)
        )
        for head, form in zip(heads, forms, strict=True)
    ]
    seeds += ['{"tokens":["a","\\u00e9"],"tags":["B-X",0]}\n' * 2]
    seeds += ["text,tags\na b,O B-X\nc d,O O\n"]
    seeds += ['[{"a":"x","b":"O","c":1},{"a":"y","b":"B","c":2}]']
    seeds += ["Dr. Li don't see l'eau, 1,200.5 www.a.b/c... #go 👩‍🔬 東京。\n"]
    words = ["# global.columns = ", '""""\t', "E-X", "X-B", "3.1", "null", "’", "\u0301", "\u00a0"]
    return [seed.encode() for seed in seeds], words


def durations():
    return [b"100", b"30s", b"5m", b"1h"], [str((2**63 - 1) // scale) for scale in (1, 60, 3600)]


def spoil_onnx(graph, rng):
    """Gives some attributes and inputs other numbers, types and shapes. Mutating bytes seldom can."""
    from onnx import numpy_helper

    numbers = [0, 1, 1, 2, 3, -1, -2, 7, 9, 2**20, 2**31, 2**62, 2**63 - 1, -(2**63), -(2**61) - 5]
    for attribute in (a for node in graph.node for a in node.attribute):
        if rng.random() < 0.3 and attribute.type == attribute.INT:
            attribute.i = rng.choice(numbers)
        elif rng.random() < 0.3 and attribute.type == attribute.INTS:
            attribute.ints[:] = rng.choice(numbers, len(attribute.ints) + rng.choice([0, 0, 0, 1]))
    for tensor in (t for t in graph.initializer if rng.random() < 0.4):
        shape = tensor.dims if rng.random() < 0.5 else rng.integers(0, 3, rng.integers(9))
        dtype = rng.choice([numpy_helper.to_array(tensor).dtype, "i8", "f4", "u1", "?"])
        values = np.array(rng.choice(numbers, tuple(shape))).astype(dtype)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for port in (p for p in graph.input if rng.random() < 0.2):
        del port.type.tensor_type.shape.dim[rng.integers(5) :]
        for size in rng.choice(numbers, rng.integers(6)):
            port.type.tensor_type.shape.dim.add(dim_value=size)


def onnx():
    """ONNX's own node cases: as they are, with their integers as constants, with all inputs so, and
    spoiled."""
    from onnx import numpy_helper
    from onnx.backend.test.loader import load_model_tests

    seeds, words, rng = set(), set(), np.random.default_rng(0)
    for case in load_model_tests(kind="node"):
        graph = case.model.graph
        words |= {node.op_type for node in graph.node}
        words |= {attribute.name for node in graph.node for attribute in node.attribute}
        given = zip([port.name for port in graph.input], case.data_sets[0][0])
        arrays = [
            (name, np.asarray(x)) for name, x in given if isinstance(x, np.ndarray | np.generic)
        ]
        for kinds in ("", "ib", "fu"):
            chosen = (
                numpy_helper.from_array(x, name) for name, x in arrays if x.dtype.kind in kinds
            )
            graph.initializer.extend(chosen)
            seeds.add(case.model.SerializeToString())
            for _ in range(3 if case.model.ByteSize() < 8192 else 0):
                spoiled = copy.deepcopy(case.model)
                spoil_onnx(spoiled.graph, rng)
                seeds.add(spoiled.SerializeToString())
    extremes = [
        b"\xff" * 9 + b"\x01",
        b"\xff" * 8 + b"\x7f",
        b"\x80" * 9 + b"\x01",
        b"\xff" * 7 + b"\x7f",
    ]
    return sorted(seed for seed in seeds if len(seed) <= 8192), [*sorted(words), *extremes]


def main(parser, folder):
    seeds, words = globals()[parser]()
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for i, seed in enumerate(seeds):
        (folder / "corpus" / f"seed-{i}").write_bytes(seed)
    encoded = (word.encode() if isinstance(word, str) else word for word in words)
    lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in encoded)
    (folder / "dictionary").write_text("".join(lines))


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
