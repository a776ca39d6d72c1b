"""Branches, loops, sequences and functions, against onnxruntime."""

import gyre as gy
import numpy as np
import pytest
from support import (
    assert_close, assert_like_onnxruntime, by_onnxruntime, floats, imported, ints, of_node, parsed,
)  # fmt: skip

YES, NO = np.array(True), np.array(False)

HALVING = parsed("""
    g (int64 most, bool go, float[n] x, float[n] w) => (float[n] y, float[t, n] path) {
        y, path = Loop(most, go, x) <body = b (int64 i, bool c, float[n] h) =>
                                              (bool again, float[n] next, float[n] shown) {
            step = Cast<to = 1>(i)
            scaled = Mul(h, w)
            next = Tanh(scaled)
            shown = Add(next, step)
            size = ReduceL1<keepdims = 0>(next)
            small = Constant<value_float = 0.05>()
            again = Greater(size, small)
        }>
    }""")


def halving(most, go=YES):
    return {"most": np.array(most), "go": go, "x": floats(3), "w": np.full(3, 0.5, np.float32)}


def test_a_loop_ends_by_its_count_or_its_condition():
    assert_like_onnxruntime(HALVING, halving(1), halving(3), halving(2**63 - 1))


@pytest.mark.parametrize("eager", [False, True])
def test_a_loop_of_no_trips(eager):
    for inputs in (halving(0), halving(-2), halving(5, NO)):
        assert_close(imported(HALVING, eager=eager)(inputs), [inputs["x"], np.zeros((0, 3))])


@pytest.mark.parametrize("eager", [False, True])
def test_maximum_trips_fails_a_loop_and_never_cuts_it_short(eager):
    inputs = halving(100)
    expected = by_onnxruntime(HALVING, inputs)
    trips = len(expected[1])
    assert_close(imported(HALVING, maximum_trips=trips, eager=eager)(inputs), expected)
    short = imported(HALVING, maximum_trips=trips - 1, eager=eager)
    assert len(short(inputs | {"most": np.array(trips - 1)})["path"]) == trips - 1
    with pytest.raises(gy.CheckError, match="maximum_trips"):
        short(inputs)


def test_each_row_of_a_vmap_makes_its_own_trips():
    net, inputs, rows = (
        imported(HALVING),
        halving(100),
        floats(5, 3) * 3.0 ** -np.c_[:5].astype("f"),
    )
    found = gy.function(gy.vmap(lambda x: net(inputs | {"x": x})["y"]))(rows)
    assert_close(found, np.stack([by_onnxruntime(HALVING, inputs | {"x": x})[0] for x in rows]))


def test_what_a_counted_loop_stacks_can_grow_in_another():
    model = parsed("""
        g (float x) => (float[?] y) <int64 two = {2}, bool yes = {1}> {
            xs = Loop(two, yes) <body = a (int64 i, bool c) => (bool d, float s) {
                d = Identity(c)
                s = Neg(x)
            }>
            y = Loop(two, yes, xs) <body = b (int64 j, bool e, float[?] v) => (bool f, float[?] w) {
                f = Identity(e)
                w = Concat<axis = 0>(v, v)
            }>
        }""")
    assert_like_onnxruntime(model, {"x": np.array(3, np.float32)})


def test_a_condition_that_is_known_only_until_the_state_is_seen_to_grow():
    model = parsed("""
        g (float[1] x) => (float[?] y, int64[?] sizes) <int64 nine = {9}, bool yes = {1}> {
            y, sizes = Loop(nine, yes, x) <body = b (int64 i, bool c, float[?] v) =>
                                                    (bool again, float[?] w, int64 size) {
                size = Size(v)
                again = Less(size, nine)
                w = Concat<axis = 0>(v, v)
            }>
        }""")
    assert_like_onnxruntime(model, {"x": floats(1)})


def test_more_loops_with_growing_state_than_there_are_attempts():
    padding = "".join(f"p{i + 1} = Identity(p{i}) " for i in range(20000))
    loops = "".join(
        f"""y{i} = Loop(n, , x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w) {{
            d = Identity(c)  w = Concat<axis = 0>(v, x) }}>\n"""
        for i in range(100)
    )
    total = f"y = Sum({', '.join(f'y{i}' for i in range(100))})"
    model = parsed(
        f"g (float[1] x, int64 n, float p0) => (float[?] y) {{ {padding} {loops} {total} }}"
    )
    found = imported(model)({"x": np.float32([2]), "n": np.array(3), "p0": 0.0})
    assert_close(found, [np.full(4, 200)])


@pytest.mark.parametrize("train", [False, True])
def test_an_input_with_a_default_may_be_given(train):
    model = parsed("""
        g (float[n] w, int64 count) => (float[?] y) <float[2] w = {1, 2}> {
            y = Loop(count, , w) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] u) {
                d = Identity(c)
                u = Concat<axis = 0>(v, w)
            }>
        }""")
    count = {"count": np.array(2)}
    net = imported(model, train=train)
    assert [*net.inputs] == ["count"]
    for inputs in (count, count | {"w": floats(3)}, count):
        assert_close(net(inputs), by_onnxruntime(model, inputs))
    with pytest.raises(gy.InvalidError, match='input "w" must have 1 axes'):
        net(count | {"w": floats(2, 2)})


def test_an_exported_step_carries_its_state_when_imported_again(tmp_path):
    total = gy.Variable(np.float32(1), name="total")
    gy.function(lambda x: total.assign_add(x)).export_onnx(tmp_path / "sum.onnx", np.float32(0))
    net, state = gy.import_onnx(tmp_path / "sum.onnx"), {}
    for expected in (3, 5, 7):
        state = {"state/total": net({"x": np.float32(2)} | state)["next_state/total"]}
        assert float(state["state/total"]) == expected


def test_state_that_grows_and_outputs_whose_size_is_not_plain():
    model = parsed("""
        g (float[n] x, int64 count) => (float[?] all, int64[?, ?] tops, float[?, ?] seen) {
            first = Constant<value_floats = [0.5]>()
            all, tops, seen = Loop(count, , first) <body = b (int64[1] i, bool c, float[?] so_far) =>
                                            (bool again, float[?] more, int64[1] top, float[?] one) {
                again = Identity(c)
                unit = Constant<value_ints = [1]>()
                j = Add(i, unit)
                one = Slice(x, i, j)
                more = Concat<axis = 0>(so_far, one)
                top = ArgMax(more)
            }>
        }""")
    assert_like_onnxruntime(model, *({"x": floats(6), "count": np.array(n)} for n in (1, 5)))


@pytest.mark.parametrize("count", [-2, 3])
def test_a_state_whose_first_size_is_a_constant_of_the_callers(count):
    model = parsed("""
        g (float[1] x, int32[1] count) => (float[?] y) {
            wide = Cast<to = 7>(count)
            size = Abs(wide)
            first = Expand(x, size)
            twice = Constant<value_int = 2>()
            y = Loop(twice, , first) <body = b (int64 i, bool c, float[?] h) => (bool c, float[?] more) {
                more = Concat<axis = 0>(h, x)
            }>
        }""")
    assert_like_onnxruntime(model, {"x": floats(1), "count": np.int32([count])})


def test_nested_loops_with_a_branch_use_outer_values():
    model = parsed("""
        g (float[n] x, int64 count) => (float[n] y) {
            y = Loop(count, , x) <body = outer (int64 i, bool c, float[n] a) => (bool c, float[n] b) {
                b = Loop(i, , a) <body = inner (int64 j, bool d, float[n] h) => (bool d, float[n] next) {
                    total = ReduceSum<keepdims = 0>(h)
                    zero = Constant<value_float = 0.0>()
                    is_high = Greater(total, zero)
                    next = If(is_high) <
                        then_branch = t () => (float[n] lower) { lower = Sub(h, a) },
                        else_branch = e () => (float[n] higher) { higher = Add(h, x) }>
                }>
            }>
        }""")
    assert_like_onnxruntime(model, *({"x": floats(3), "count": np.array(n)} for n in (1, 2, 5)))


@pytest.mark.parametrize("backwards", [0, 1])
def test_a_scan_along_other_axes(backwards):
    model = parsed(f"""
        g (float[2] start, float[2, t] xs, float[t, 2] more) => (float[2] end, float[2, t] ys) {{
            end, ys = Scan(start, xs, more) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                    scan_input_directions = [{backwards}, 1], scan_output_axes = [1],
                    scan_output_directions = [{backwards}],
                    body = b (float[2] h, float[2] x, float[2] m) => (float[2] next, float[2] y) {{
                sum = Add(h, x)
                next = Tanh(sum)
                y = Mul(next, m)
            }}>
        }}""")
    assert_like_onnxruntime(model, {"start": floats(2), "xs": floats(2, 5), "more": floats(5, 2)})


ONLY_FOR_4 = parsed("""
    g (float[n] x, bool squares) => (float[?, ?] y) {
        y = If(squares) <
            then_branch = t () => (float[2, 2] square) {
                shape = Constant<value_ints = [2, 2]>()
                square = Reshape(x, shape)
            },
            else_branch = e () => (float[n, 1] column) { column = Flatten(x) }>
    }""")


def test_a_branch_that_does_not_fit_fails_only_if_it_is_taken():
    fitting = [(4, YES), (4, NO), (3, NO)]
    assert_like_onnxruntime(ONLY_FOR_4, *({"x": floats(n), "squares": c} for n, c in fitting))
    with pytest.raises(gy.CheckError, match="then_branch cannot run.*reshape"):
        imported(ONLY_FOR_4)({"x": floats(3), "squares": YES})


@pytest.mark.parametrize("last", ["Identity(v)", "Neg(v)", "Shape(v)"])
def test_a_scalar_0_never_passes_for_the_tensor_of_the_other_branch(last):
    model = parsed(f"""
        g (float[2] x, float s) => ({"int64" if "Shape" in last else "float"}[] y) {{
            c = Cast<to = 9>(s)
            v = If(c) <then_branch = t () => (float zero) {{ zero = Constant<value_float = 0.0>() }},
                       else_branch = e () => (float[2] same) {{ same = Identity(x) }}>
            y = {last}
        }}""")
    inputs = {"x": floats(2), "s": np.array(0, np.float32)}
    assert_like_onnxruntime(model, inputs)
    with pytest.raises(gy.CheckError, match="scalar 0 where its other branch has axes"):
        imported(model)(inputs | {"s": np.array(1, np.float32)})


def test_branches_of_different_ranks():
    model = parsed("""
        g (float[b, n] x) => (float[] y) {
            n = Shape<start = 1>(x)
            one = Constant<value_ints = [1]>()
            is_thin = Equal(n, one)
            y = If(is_thin) <then_branch = t () => (float[b] thin) { thin = Squeeze(x, one) },
                             else_branch = e () => (float[b, n] wide) { wide = Identity(x) }>
        }""")
    thin, wide = floats(3, 1), floats(3, 2)
    for x, y in ((thin, thin[:, 0]), (wide, wide)):
        assert_close(imported(model, varying=0)({"x": x}), [y])
    assert_close(imported(model, varying=1)({"x": thin}), [thin[:, 0]])
    with pytest.raises(gy.CheckError, match="differ in rank; fix"):
        imported(model, varying=1)({"x": wide})


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize("at", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_sequences_of_known_and_of_unknown_length(axis, at, is_fixed):
    model = parsed(f"""
        g (float[a, b] x, float[c, d] extra, int64 at) =>
          (float[?, ?] joined, float[?, ?] picked, int64 length, float[?, ?] unchanged) {{
            two = Constant<value_int = 2>()
            parts = SplitToSequence<axis = {axis}>(x, two)
            longer = SequenceInsert(parts, extra, at)
            longest = SequenceInsert(longer, extra)
            other = SequenceInsert(longer, x)
            shorter = SequenceErase(longest, at)
            shortest = SequenceErase(other)
            joined = ConcatFromSequence<axis = {axis}>(shorter)
            picked = SequenceAt(longest, at)
            length = SequenceLength(shortest)
            unchanged = ConcatFromSequence<axis = {axis}>(parts)
        }}""")
    inputs = {"x": floats(5, 5), "extra": floats(*((5, 3) if axis else (3, 5))), "at": np.array(at)}
    if is_fixed:
        expected = by_onnxruntime(model, inputs)
        assert_close(imported(model, fixed={"at": inputs.pop("at")})(inputs), expected)
    else:
        assert_like_onnxruntime(model, inputs)


def test_a_sequence_goes_in_and_comes_out_as_a_list():
    model = parsed("""
        g (seq(float[?]) given, int64 count) => (seq(float[?]) all) {
            all = Loop(count, , given) <body = b (int64 i, bool c, seq(float[?]) s) =>
                                                 (bool c, seq(float[?]) longer) {
                x = SequenceAt(s, i)
                twice = Concat<axis = 0>(x, x)
                longer = SequenceInsert(s, twice)
            }>
        }""")
    inputs = {"given": [floats(1), floats(3)], "count": np.array(3)}
    assert_close(imported(model)(inputs), by_onnxruntime(model, inputs))


def test_a_long_sequence_is_a_list_too():
    model, inputs = of_node("SplitToSequence", {"x": floats(2000)})
    model.graph.output[0].type.sequence_type.elem_type.tensor_type.elem_type = 1
    assert_close(imported(model)(inputs), by_onnxruntime(model, inputs))


def test_functions_take_attributes_and_defaults_and_call_each_other():
    model = parsed("""
        g (float[n] x) => (float[n] y, float[n] z) {
            y = own.Twice<slope = 0.5>(x)
            z = own.Twice(x)
        }
        <domain: "own", opset_import: ["": 18, "own": 1]>
        Twice <slope: float = 0.25> (x) => (y) {
            once = own.Leak<alpha: float = @slope>(x)
            y = own.Leak<alpha: float = @slope>(once)
        }
        <domain: "own", opset_import: ["": 18]>
        Leak <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
    """)
    x = floats(8)
    assert_close(imported(model)({"x": x}), [np.where(x > 0, x, x / k) for k in (4, 16)])


def test_each_call_of_a_function_learns_about_its_own_branches():
    model = parsed("""
        g (float[3] a, float[4] b, bool first, bool second) => (float[?, ?] y, float[?, ?] z) {
            y = own.Arrange(a, first)
            z = own.Arrange(b, second)
        }
        <domain: "own", opset_import: ["": 18]>
        Arrange (x, squares) => (y) { y = Identity(x) }""")
    model.functions[0].node[0].CopyFrom(ONLY_FOR_4.graph.node[0])
    a, b = floats(3), floats(4)
    found = imported(model)({"a": a, "b": b, "first": NO, "second": YES})
    assert_close(found, [a[:, None], b.reshape(2, 2)])


def test_an_input_that_gives_axes_has_a_program_for_each_value():
    net = imported(parsed("""
        g (float[a, b] x, int64[1] axes) => (float[?] y) {
            flipped = Neg(axes)
            y = ReduceSum<keepdims = 0>(x, flipped)
        }"""))  # fmt: skip
    assert [port.must_be_fixed for port in net.inputs.values()] == [False, True]
    x = floats(2, 3)
    for axes in (ints(1), [2], ints(1)):
        assert_close(net({"x": x, "axes": axes}), [x.sum(-axes[0])])
    with pytest.raises(gy.InvalidError, match="axes must be known while tracing"):
        gy.function(lambda axes: net({"x": x, "axes": axes}))(ints(1))
