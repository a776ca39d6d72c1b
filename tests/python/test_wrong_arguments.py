"""No misuse gives a raw Python error from inside the package.

Every public function, method and setter is called with each wrong value in the place of each
argument. The other arguments follow from their annotations and names, so a new function is swept
without being listed. What a call returns is used once, since some mistakes show only then.
"""

import collections.abc as abc
import dis
import inspect
import types
import typing
import warnings

import gyre as gy
import numpy as np
import pytest

X = np.array([[2, 1], [1, 2]], np.float32)
CUBE, INDICES = np.ones((2, 2, 2), np.float32), np.array([0, 1])



class Stranger:
    def __init__(self, *args, **kwargs):
        pass


WRONG = [
    None, "text", "\ud800", -1, 2**70, 0.5, float("nan"), object(), [], ["text"],
    [[1], [1, 2]], (None, None), {"key": None}, {0: "text"}, np.zeros(0), np.ones((3, 1, 2)),
    gy.constant([0.5, 1.5, 2.5]), Stranger, lambda *_, **__: None,
    lambda *_, **__: "text", lambda *_, **__: (X,) * 3,
]  # fmt: skip

# These would run or wait for ever, just as they were asked to.
ENDLESS = {("epochs", None), ("timeout", None)}


def batches():
    return gy.Dataset.from_arrays((X, X)).batch(2)


def model():
    made = gy.Model(lambda x: x * gy.parameter("p", ()), eager=True)
    made.add_loss(gy.squared_error)
    return made


def trainer():
    return gy.Trainer(lambda batch: batch[0].sum(), batches().repeat(3), use_function=False)


def evaluator():
    return gy.Evaluator(lambda batch: batch[0].sum(), batches(), use_function=False)


def checkpoint():
    gy.parameter("p", ())
    return gy.Checkpoint()


INSTANCES = {
    gy.Tensor: lambda: gy.constant(X),
    gy.Variable: lambda: gy.Variable(X),
    gy.IndexedSlices: lambda: gy.IndexedSlices(X, INDICES, 2),
    gy.TensorArray: lambda: gy.TensorArray(np.float32, 2).unstack(X),
    gy.Function: lambda: gy.function(lambda x: x, eager=True),
    gy.Cell: lambda: gy.gru_cell("cell", 2),
    gy.Dataset: batches,
    gy.Iterator: lambda: iter(batches()),
    gy.Model: model,
    gy.Optimizer: lambda: gy.SGD(0.1),
    gy.Trainer: trainer,
    gy.Evaluator: evaluator,
    gy.Controller: lambda: gy.Controller(trainer(), evaluator(), iterations_per_loop=1),
    gy.Checkpoint: checkpoint,
    gy.Best: lambda: gy.Best("loss"),
    gy.SummaryWriter: lambda: gy.SummaryWriter("events"),
    gy.Context: gy.current_context,
    gy.Weights: gy.Weights,
    type(gy.constant(X).at[0]): lambda: gy.constant(X).at[0],
}

# By "function.parameter", or else by the parameter alone.
GOOD = {
    "axis": 0, "indices": INDICES, "lengths": INDICES + 1, "index": 0, "pred": True, "rate": 0.5,
    "shape": (2, 2), "dtype": np.float32, "tensors": [X, X], "inputs": CUBE, "limit": 1.0,
    "condition": X > 0, "cell": lambda x, state: (x, state), "branches": [lambda: X],
    "true_fn": lambda *_: X, "false_fn": lambda *_: X, "cond": lambda _: False, "path": "file",
    "scan.f": lambda carry, x: (carry, x), "cond_rows.pred": INDICES > 0,
    "loss": lambda *_: X.sum(),
    "predicate": lambda _: True, "generator": lambda: [X], "elements": X, "offsets": [0, 2],
    "datasets": (), "batch_sizes": {None: 2}, "bucket.path": "0", "metric": "loss",
    "output": {"loss": 1.0}, "input_fn": lambda _: batches(), "fn": lambda *_: None,
    "state_dict": {}, "apply_gradients.gradients": {}, "conv1d.x": CUBE, "conv2d.x": CUBE[None],
    "convolve.x": CUBE, "convolve.kernel": CUBE, "max_pool.x": CUBE, "mean_pool.x": CUBE,
    "sequence_max.x": CUBE, "sequence_mean.x": CUBE, "queries": CUBE, "keys": CUBE,
    "attention.values": CUBE, "cell_fw": lambda x, s: (x, s), "cell_bw": lambda x, s: (x, s),
    "grad.f": gy.sum, "value_and_grad.f": gy.sum, "equation": "ij->j", "ensure_shape.shape": (2, 2),
}  # fmt: skip

# Optional arguments without which a call would end early, or never.
ALSO = {
    "fit": {"y": X, "batch_size": 2}, "Model.evaluate": {"y": X, "batch_size": 2},
    "predict": {"batch_size": 2}, "data_iterator": {"batch_size": 2}, "scan": {"xs": X},
    "fold": {"xs": X}, "evaluate_continuously": {"timeout": 0}, "Context": {"threads": 1},
    "Controller": {"trainer": trainer, "iterations_per_loop": 1}, "Trainer": {"data": batches},
    "Evaluator": {"data": batches}, "function": {"f": lambda: lambda x: x},
}  # fmt: skip

OPERATORS = [f"__{name}__" for name in "add radd matmul pow and lt eq getitem round call".split()]


def good(function, name, hint):
    for key in f"{function.rpartition('.')[2]}.{name}", name:
        if key in GOOD:
            return GOOD[key]
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    if is_union and set(typing.get_args(gy.TensorLike)) <= set(typing.get_args(hint)):
        return X
    first = typing.get_args(hint)[0] if is_union else hint
    origin = typing.get_origin(first) or first
    if origin is typing.Literal:
        return typing.get_args(first)[0]
    if origin in INSTANCES:
        return INSTANCES[origin]()
    if origin is abc.Sequence:
        return [good(function, "", *typing.get_args(first))] * 2
    plain = {int: 1, float: 0.5, bool: False, str: "name", bytes: b"", abc.Mapping: {}}
    return (lambda *given: given[0]) if origin is abc.Callable else plain.get(origin, X)


def parameters(function):
    """(name, annotation, whether it is needed, whether it may go by position) of each."""
    source = function.__init__ if isinstance(function, type) else function
    hints = typing.get_type_hints(source) if hasattr(source, "__annotations__") else {}
    for p in inspect.signature(function).parameters.values():
        hint = hints.get(p.name, typing.Any)
        if typing.get_origin(hint) is typing.Unpack:
            for name, kind in typing.get_type_hints(*typing.get_args(hint)).items():
                yield name, kind, False, False
        elif p.kind != p.VAR_KEYWORD:
            is_needed = p.default is p.empty or p.kind == p.POSITIONAL_ONLY
            yield p.name, hint, is_needed, is_needed and p.kind <= p.VAR_POSITIONAL


def use(made):
    if isinstance(made, gy.Dataset):
        next(iter(made), None)
    elif isinstance(made, gy.Model):
        made.add_loss(gy.squared_error)
        made.evaluate(X, X, batch_size=2)
    elif isinstance(made, gy.Trainer | gy.Controller):
        made.train(1)
    elif isinstance(made, gy.Evaluator):
        made.evaluate(1)
    elif isinstance(made, gy.Optimizer):
        made.minimize(lambda: gy.parameter("p", ()) * 1)
    elif isinstance(made, gy.Cell):
        gy.dynamic_rnn(made, CUBE)
    elif isinstance(made, gy.Spec):
        use(gy.Dataset.from_sequence([X], made))
    elif isinstance(made, gy.Initializer):
        gy.parameter("initialized", (2, 2), made)
    elif isinstance(made, types.FunctionType | gy.Function) and made not in WRONG[-3:]:
        made(X)
    elif hasattr(made, "__enter__"):
        with made:
            gy.parameter("inside", ())


def is_raw(error):
    """Fine are Gyre's errors, a TypeError that the package words itself, and whatever is raised
    outside the package, as by a wrong callback."""
    if isinstance(error, gy.Error):
        return False
    entry, ours = error.__traceback__, None
    while entry:
        module = entry.tb_frame.f_globals["__name__"]
        ours = entry if module.startswith("gyre") else None if module == __name__ else ours
        last, entry = entry, entry.tb_next
    if ours is None:
        return False
    instruction = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    return not (isinstance(error, TypeError) and last is ours and instruction == "RAISE_VARARGS")


def sweep(name, find, values=WRONG, wrap=lambda call: call(), convert=lambda x: x):
    """`find()` gives the function, bound to a new object if it is a method."""
    listed = list(parameters(find()))
    also = ALSO.get(name) or ALSO.get(name.rpartition(".")[2], {})
    for target, *_ in listed:
        for wrong in values:
            if wrong is None and (target, None) in ENDLESS:
                continue

            def call():
                args, kwargs = [], {key: x() if callable(x) else x for key, x in also.items()}
                for key, hint, is_needed, by_position in listed:
                    if key == target or (is_needed and key not in kwargs):
                        kwargs[key] = convert(wrong if key == target else good(name, key, hint))
                    if by_position:
                        args.append(kwargs.pop(key))
                function = find()
                result = function(*args, **kwargs)
                use(getattr(function, "__self__", None) if ".add_" in name else result)

            try:
                with gy.Context(seed=0, threads=1):
                    wrap(call)
            except Exception as error:
                if is_raw(error):
                    yield f"{name}({target}={wrong!r:.30}): {error!r:.150}"


def ours(x):
    return getattr(x, "__module__", "").startswith("gyre.")


PUBLIC = {name: x for name in gy.__all__ if ours(x := getattr(gy, name))}
FUNCTIONS = [name for name, x in PUBLIC.items() if inspect.isfunction(x)]
CLASSES = [x for x in PUBLIC.values() if isinstance(x, type) and not issubclass(x, Exception | int)]


def methods(kind):
    names = [name for name in dir(kind) if name[0] != "_" or name in OPERATORS]
    members = {name: getattr(kind, name) for name in names}
    return [name for name, x in members.items() if inspect.isroutine(x) and ours(x)]


@pytest.fixture(autouse=True)
def in_a_folder_and_quiet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        yield


def assert_none(found):
    found = list(found)
    assert not found, "\n".join(found)


def test_functions():
    assert len(FUNCTIONS) > 150
    assert_none(line for name in FUNCTIONS for line in sweep(name, lambda: PUBLIC[name]))


class Traced(Exception):
    """Ends a trace before it is compiled, which is all the time that this would take."""


def test_functions_while_tracing():
    def tracing(call):
        def step():
            call()
            raise Traced

        gy.function(step)()

    def traced(x):
        return gy.stop_gradient(x) if isinstance(x, np.ndarray) else x

    names = [name for name in FUNCTIONS if "Tensor" in str(PUBLIC[name].__annotations__)]
    values = [None, np.array(1), np.array(0.5), np.array([1, 1, 1]), np.ones((3, 1, 2))]
    assert_none(x for n in names for x in sweep(n, lambda: PUBLIC[n], values, tracing, traced))


def test_constructors():
    assert_none(line for kind in CLASSES for line in sweep(kind.__name__, lambda: kind))


def test_methods():
    unknown = [
        k for k in CLASSES if {*methods(k)} - {"__eq__"} and not issubclass(k, tuple(INSTANCES))
    ]
    assert unknown == [], "each needs a line in INSTANCES"
    assert_none(
        line
        for kind, make in INSTANCES.items()
        for name in methods(kind)
        for line in sweep(f"{kind.__name__}.{name}", lambda: getattr(make(), name))
    )


def test_setters():
    def assign(make, name):
        def setter(value):
            setattr(make(), name, value)

        return setter

    cases = (gy.Variable, "frozen"), (gy.Optimizer, "learning_rate"), (gy.Model, "weights")
    assert_none(
        x for kind, name in cases for x in sweep(name, lambda: assign(INSTANCES[kind], name))
    )


@pytest.mark.parametrize(
    "convert", [bool, int, float, round, range, len, "{:.2f}".format, gy.Tensor.item]
)
def test_conversions(convert):
    for value in X, X[0, 0], np.float32("nan"), np.float32("inf"), X[:0]:
        try:
            convert(gy.constant(value))
        except Exception as error:
            assert not is_raw(error), error


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: gy.dense(X, "d", "3"), TypeError, "dense: units must be an integer, not '3'"),
        (lambda: gy.softmax(X, 2**70), gy.InvalidError, "softmax: axis is too large"),
        (lambda: gy.Adam(clip_norm="1"), TypeError, "clip_norm must be a number, not '1'"),
        (lambda: gy.Context(seed=-1), gy.InvalidError, "seed must be an integer from 0"),
        (lambda: gy.Model(None), TypeError, "Model: forward must be a function, not None"),
        (lambda: gy.lstm_cell(8, "lstm"), TypeError, "lstm_cell: name must be a string, not 8"),
        (lambda: batches().batch(2.5), TypeError, "batch: size must be an integer, not 2.5"),
        (lambda: gy.constant([[1], [1, 2]]), gy.InvalidError, "cannot be made an array"),
    ],
)
def test_the_message_names_the_argument(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


def test_a_raw_error_would_be_found():
    """The helpers behind the public functions have no checks."""
    assert list(sweep("switch", lambda: gy._convert.switch))


def test_a_callbacks_error_is_not_blamed_on_an_argument():
    with pytest.raises(KeyError):
        gy.fold(lambda carry, x: {}["missing"], X, X, reverse=None)
