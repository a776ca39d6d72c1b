"""Data parallelism: replicas run one function in step, as threads and as ranks under mpirun."""

import enum
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ._context import Context, current_context, state
from ._convert import (
    CData, c_shape, c_tensor, copy_of, message, options, string, structs, text, typed,
)  # fmt: skip
from ._dataset import Dataset, Iterator
from ._errors import BY_STATUS, Error, InvalidError
from ._native import ffi, lib
from ._nest import Nest, from_paths, to_paths
from ._trace import Callbacks, traced
from ._values import pack, unpack

__all__ = [
    "InputContext", "InputMode", "Replica", "RunConfig", "distribute", "replica", "replica_mean",
    "replica_sum", "replicate",
]  # fmt: skip

T = TypeVar("T")


class InputMode(enum.IntEnum):
    """Who sets the input up, and how its batches reach the replicas: see gy_input_mode."""

    PER_SHARD_V1 = lib.GY_PER_SHARD_V1
    PER_HOST_V1 = lib.GY_PER_HOST_V1
    PER_HOST_V2 = lib.GY_PER_HOST_V2
    BROADCAST = lib.GY_BROADCAST
    SLICED = lib.GY_SLICED


def _whole(name: str, value: Any, least: int) -> Any:
    """C takes 0 for "not set", so that must not get there as a value."""
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if value is not None and not (is_whole and least <= value < 2**31):
        raise InvalidError(f"{name} must be an integer from {least} up, not {value!r}")
    return value


def _partitions(dims: Sequence[Nest] | None) -> list[dict[str, Any]]:
    if dims is None:
        return []
    if not isinstance(dims, list | tuple) or len(dims) not in (1, 2) or dims[0] is None:
        raise InvalidError("input_partition_dims must be [features] or [features, labels]")
    leaves = {path: parts for path, parts in to_paths(tuple(dims)).items() if parts is not None}
    for path, parts in leaves.items():
        if not isinstance(parts, list) or any(type(n) is not int for n in parts):
            raise InvalidError(f"input_partition_dims: {path!r} needs a list of integers")
    if not leaves:
        raise InvalidError("input_partition_dims: every leaf is None")
    return [{"path": path, "dims": c_shape(parts)} for path, parts in leaves.items()]


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """How a job runs. The fields are those of gy_replica_config, and are checked at once.

    iterations_per_loop: steps, or a duration such as "30s". By default 2, and in `fit` a second.
    per_host_input_for_training: an InputMode; True is PER_HOST_V1, and False PER_SHARD_V1.
    input_partition_dims: [features] or [features, labels], for batches that are such tuples. Each
        mirrors its nest, with a list of parts or None for each leaf.
    feed_hook: maps a replica's batch, as NumPy arrays, to the one that its step gets.

    For example, `input_partition_dims=[{"image": [2, 1, 1]}, None]` cuts the images of each batch
    in two, and leaves the labels whole.
    """

    iterations_per_loop: int | str | None = None
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: InputMode | bool = True
    eval_training_input_configuration: InputMode = InputMode.PER_HOST_V1
    allow_per_host_v2_parallel_get_next: bool = False
    initial_infeed_sleep_secs: int | None = None
    input_partition_dims: Sequence[Nest] | None = None
    feed_hook: Callable[[Any], Nest] | None = None
    host_call_every_n_steps: int = 1
    job_name: str | None = None

    def __post_init__(self) -> None:
        context = current_context()
        context._check(lib.gy_replica_config_check(context._pointer, self._struct(context)))

    def _struct(self, context: Context, **callbacks: CData) -> CData:
        loop = ffi.new("gy_iterations *")
        if self.iterations_per_loop is not None:
            spelled = text(str(self.iterations_per_loop))
            context._check(lib.gy_iterations_parse(context._pointer, spelled, loop))
        members = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if isinstance(mode := self.per_host_input_for_training, bool):
            members["per_host_input_for_training"] = InputMode(1 + mode)
        for name in (
            "num_shards", "num_cores_per_replica", "per_host_input_for_training",
            "eval_training_input_configuration", "host_call_every_n_steps",
        ):  # fmt: skip
            _whole(name, members[name], 1)
        _whole("initial_infeed_sleep_secs", self.initial_infeed_sleep_secs, 0)
        partitions = _partitions(self.input_partition_dims)
        members |= {
            "size": ffi.sizeof("gy_replica_config"),
            "iterations_per_loop": loop[0],
            "input_partition_dims": structs("gy_partition", partitions) if partitions else None,
            "input_partition_count": len(partitions),
            "feed_hook": None,
        }
        return structs("gy_replica_config", [members | callbacks])


@dataclass(frozen=True)
class Replica:
    """Which replica this is. A host is a process, and its replicas are consecutive."""

    number: int
    replicas: int
    host: int
    hosts: int
    job_name: str | None


def replica() -> Replica:
    """That of the current context. Outside `replicate`, it is the only one."""
    found = lib.gy_context_replica(current_context()._pointer)
    if not found:
        return Replica(0, 1, 0, 1, None)
    name = found.config.job_name
    return Replica(
        found.index, found.count, found.host, found.hosts, string(name) if name else None
    )


def _feed_hook(made: Callbacks, hook: Callable[[Any], Nest] | None) -> CData:
    fed: dict[int, list[CData]] = {}  # each replica's latest batch, which its step is reading

    def feed(context: CData, fields: CData, count: int, user: CData) -> None:
        assert hook is not None
        given = {string(field.path): copy_of(field.tensor) for field in fields[0:count]}
        leaves = {p: x for p, x in to_paths(hook(from_paths(given))).items() if x is not None}
        if leaves.keys() != given.keys():
            raise InvalidError(f"feed_hook gave the paths {[*leaves]}, not {[*given]}")
        tensors = [c_tensor(typed(leaves[path], x.dtype)) for path, x in given.items()]
        fed[lib.gy_context_replica(context).index] = tensors
        for i, tensor in enumerate(tensors):
            fields[i].tensor = tensor

    return hook and made.host("gy_status (*)(gy_context *, gy_field *, int64_t, void *)", feed)


def _status_of(error: BaseException) -> int:
    known = (status for status, kind in BY_STATUS.items() if isinstance(error, kind))
    return next(known, lib.GY_CANCELLED if isinstance(error, KeyboardInterrupt) else lib.GY_INVALID)


def _is_echo(error: BaseException) -> bool:
    """Whether it only passes on the failure of another replica."""
    return isinstance(error, Error) and bool(re.search(r"\breplica \d+: ", str(error)))


def replicate(fn: Callable[[], T], config: RunConfig | None = None) -> T:
    """Calls `fn()` once for each replica of this process, all at once, and returns the result of
    the first, which runs on this thread.

    Each call has a new current context with the options of this one, so `fn` must make its own
    variables, optimizers and datasets. If one replica raises, so does this, on every host.
    """
    context, config = current_context(), config or RunConfig()
    made = Callbacks(context)
    results: dict[int, T] = {}
    errors: dict[int, BaseException] = {}

    def run(pointer: CData, user: CData) -> int:
        index = lib.gy_context_replica(pointer).index
        try:
            state.contexts = (Context._holding(lib.gy_context_retain(pointer)),)
            results[index] = fn()
        except BaseException as error:
            errors[index] = error
            return _status_of(error)
        return int(lib.GY_OK)

    def warn(user: CData, level: int, line: CData) -> None:
        warnings.warn(message(line), RuntimeWarning, stacklevel=5)

    settings = config._struct(
        context,
        feed_hook=_feed_hook(made, config.feed_hook),
        log=made.host("void (*)(void *, gy_log_level, const char *)", warn),
    )
    status = lib.gy_replicate(context._pointer, made.host("gy_replica_fn", run), ffi.NULL, settings)
    try:
        if errors:
            raise errors[min(errors, key=lambda index: (_is_echo(errors[index]), index))]
        context._check(status)
        return results[min(results)]
    finally:
        errors.clear()  # this frame is in their tracebacks
        results.clear()


@dataclass(frozen=True)
class InputContext:
    """What an input function is to make: batches of `batch_size`, from shard `shard` of `shards`."""

    host: int
    replica: int
    batch_size: int
    shards: int
    shard: int


def distribute(
    input_fn: Callable[[InputContext], Dataset], batch_size: int, *, evaluates: bool = False
) -> Iterator:
    """An iterator over this replica's part of global batches of `batch_size` rows.

    Every replica must call this. `input_fn` runs on those that the input mode names: that of
    training, or with `evaluates` that of evaluation.
    """
    context = current_context()
    made, iterator = Callbacks(context), Iterator._empty(context)

    def set_up(pointer: CData, given: CData, user: CData, out: CData) -> int:
        told = (getattr(given, name) for name in InputContext.__dataclass_fields__)
        dataset = input_fn(InputContext(*told))
        if not isinstance(dataset, Dataset):
            raise TypeError(f"an input function must give a Dataset, not {type(dataset).__name__}")
        iterator._kept, iterator._records = (dataset,), dataset._records
        return int(lib.gy_dataset_copy(dataset._pointer, out))

    settings = options("distribute", evaluates=evaluates)
    context._check(
        lib.gy_iterator_distribute(
            context._pointer,
            batch_size,
            made.host("gy_input_fn", set_up),
            ffi.NULL,
            settings,
            iterator._box,
        )
    )
    return iterator


@traced
def replica_sum(nest: Nest) -> Any:
    """The sum of each tensor over the replicas that have rows in this step. It has no gradient."""
    return unpack(lib.gy_replica_sum(pack(nest, True)), nest)


@traced
def replica_mean(nest: Nest) -> Any:
    """The same for the mean, weighted by the rows of each replica's batch."""
    return unpack(lib.gy_replica_mean(pack(nest, True)), nest)
