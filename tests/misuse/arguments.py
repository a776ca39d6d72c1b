"""Arguments with which each public function succeeds, as C expressions over world.h.

Most follow from their type or name. A new function that these do not suit fails the test, and then
needs a line in BY_FUNCTION.
"""

import re

HOST = "(gy_tensor){GY_F32, GY_SHAPE(2, 2), (float[5]){2, 1, 1, 2}}"  # with room to misalign
FIELD = f'&(gy_field){{"", {HOST}}}'
LOSS = '&(gy_field){"loss", {GY_F64, GY_SCALAR, &(double){1}}}'
SPEC = '&(gy_spec){"", GY_F32, GY_SHAPE(GY_ANY, 2)}'
NUMBERS = "ones(GY_I64, GY_SHAPE(2))"
INDEX = "ones(GY_I64, GY_SCALAR)"
SCALAR = "ones(GY_F32, GY_SCALAR)"
BOOLS = "ones(GY_BOOL, GY_SHAPE(2))"
CUBE = "ones(GY_F32, GY_SHAPE(2, 2, 2))"
IMAGES = "ones(GY_F32, GY_SHAPE(2, 2, 2, 2))"
TUPLE = "GY_TUPLE(the(A_TRACE), matrix(), matrix())"
DICT = 'GY_DICT(the(A_TRACE), {"name", matrix()})'
WEIGHT = "gy_read(the(A_TRACE), the(A_VAR))"


def sized(c_type, fields=""):
    return f"&({c_type}){{.size = sizeof({c_type}), {fields}}}"


BY_TYPE = {
    "gy_value": "matrix()",
    "gy_shape": "GY_SHAPE(2, 2)",
    "gy_tensor": HOST,
    "gy_cell": 'gy_gru_cell(the(A_TRACE), "cell", 2, NULL)',
    "int64_t": "1",
    "double": "0.5",
    "void *": "NULL",
    "const char *": '"name"',
    "char *": "(char[8]){0}",
    "gy_fn": "identity",
    "gy_host_fn": "ignore_fields",
    "gy_graph_fn": "ignore_graph",
    "gy_release_fn": "counted_release()",
    "gy_loss_fn": "gy_squared_error",
    "gy_metric_fn": "gy_metric_squared_error",
    "gy_element_fn": "give_element",
    "gy_input_fn": "make_input",
    "gy_replica_fn": "use_replica",
    "const gy_fn *": "&(gy_fn){identity}",
    "const gy_host_fn *": "&(gy_host_fn){ignore_fields}",
    "const gy_value *": "(gy_value[]){matrix()}",
    "const gy_cell *": '(gy_cell[]){gy_gru_cell(the(A_TRACE), "cell", 2, NULL)}',
    "const gy_entry *": '&(gy_entry){"name", matrix()}',
    "const gy_field *": FIELD,
    "const gy_spec *": SPEC,
    "const gy_axes *": "GY_AXES(0)",
    "const gy_zip_part *": '&(gy_zip_part){"name", the(A_DATASET)}',
    "const gy_pad_rule *": '&(gy_pad_rule){"", NULL, 0, 0}',
    "const gy_bucket *": "&(gy_bucket){2, 2}",
}

# The fields of structs that begin with their size. Those for releasing are added by themselves.
FIELDS = {
    "gy_context_options": ".threads = 1, .allocator = &(gy_allocator){ALLOCATOR}",
    "gy_while_options": '.invariants = &(gy_invariant){"", GY_SHAPE(2, 2)}, .invariant_count = 1',
    "gy_vmap_options": '.in_axes = &(gy_mapped_axis){"", 0}, .in_axis_count = 1, '
    '.out_axes = &(gy_mapped_axis){"", 0}, .out_axis_count = 1',
    "gy_array_options": ".element_shape = &GY_SHAPE(2, 2)",
    "gy_dropout_options": ".shared = GY_AXES(0)",
    "gy_checkpoint_options": '.notes = &(gy_note){"key", "text"}, .note_count = 1',
    "gy_controller_options": ".iterations_per_loop = {1}",
    "gy_continuous_options": ".timeout = &(double){0}",
    "gy_data": f".x = {FIELD}, .x_count = 1, .y = {FIELD}, .y_count = 1, "
    '.sample_weights = &(gy_field){"", {GY_F32, GY_SHAPE(2), (float[]){1, 1}}}, '
    ".sample_weight_count = 1, .weight_modes = &(gy_weight_mode){0}, .weight_mode_count = 1",
    "gy_data_options": f".batch_size = 2, .inputs = {SPEC}, .input_count = 1",
    "gy_replica_config": ".num_shards = 2, .num_cores_per_replica = 1, "
    ".per_host_input_for_training = GY_PER_HOST_V2, "
    '.input_partition_dims = &(gy_partition){"", GY_SHAPE(1, 1)}, .input_partition_count = 1',
}

BY_NAME = {
    ("int64_t", "axis|batch_axis|position|leaf|index|start|pass"): "0",
    ("gy_value", "indices|lengths"): NUMBERS,
    ("gy_value", "index|n"): INDEX,
    ("gy_value", "loss"): f"total({WEIGHT})",
    ("gy_value", "limit"): SCALAR,
    ("gy_value", "condition"): BOOLS,
    ("gy_value", "predicate"): "ones(GY_BOOL, GY_SCALAR)",
    ("gy_value", "tuple|nest|like|leaves"): TUPLE,
    ("gy_value", "dict"): DICT,
    ("gy_value", "gradients"): f"GY_DICT(the(A_TRACE), {{gy_var_name(the(A_VAR)), {WEIGHT}}})",
    ("gy_value", "array"): "an_array()",
    ("gy_value", "slices"): "some_slices()",
    ("gy_value", "ref"): "gy_ref(the(A_TRACE), the(A_VAR))",
    ("gy_value", "fill|.*_state"): "GY_NONE",
    ("gy_value", "inputs"): CUBE,
    ("gy_value", "elements"): CUBE,
    ("const gy_field *", "output"): LOSS,
    ("const char *", "output"): '""',
    ("const char *", "metric"): '"loss"',
    ("gy_fn", "condition|predicate"): "never",
    ("gy_fn", "forward"): "weigh",
    ("gy_fn", "step"): "weigh",
}

# Names without "gy_". The first line that names a function and a parameter counts.
BY_FUNCTION = {
    "and|or|not": {"a": BOOLS, "b": BOOLS, "x": BOOLS},
    "metric_accuracy": {"targets": NUMBERS},
    "squeeze": {"x": "ones(GY_F32, GY_SHAPE(1, 2))"},
    "transpose": {"order": "GY_AXES(1, 0)"},
    "convolve_transpose|conv1d_transpose": {"x": CUBE, "kernel": CUBE},
    "conv2d_transpose": {"x": IMAGES},
    "ctc_loss": {
        "logits": CUBE,
        "labels": "ones(GY_I64, GY_SHAPE(2, 1))",
        "logit_lengths": NUMBERS,
        "label_lengths": NUMBERS,
        "blank": "0",
    },
    "odeint": {"f": "first_item", "y0": SCALAR, "times": "ones(GY_F32, GY_SHAPE(2))"},
    "lbfgs": {"f": "sum_squares"},
    "lbfgs|least_squares": {"x0": "gy_zeros_like(matrix())"},
    "einsum": {"equation": '"ij,jk"'},
    "roll|tril|triu": {"shift": INDEX, "k": INDEX},
    "searchsorted": {"sorted": "ones(GY_F32, GY_SHAPE(2))"},
    "split_at": {"positions": "(int64_t[]){1}"},
    "random_integers": {"low": "gy_int(the(A_TRACE), 0)", "high": INDEX, "dtype": "GY_I64"},
    "gather_along": {"indices": "ones(GY_I64, GY_SHAPE(2, 2))"},
    "slices": {"rows": "gy_int(the(A_TRACE), 2)"},
    "scan": {"carry": "matrix()"},
    "fold": {"body": "first_item"},
    "cond_rows": {"predicate": BOOLS},
    "compile|input": {"t": "(now.eager = false, the(A_TRACE))"},
    "trace_commit|trace_rollback|borrow|kept_value": {"t": "(now.eager = true, the(A_TRACE))"},
    "fetch|keep": {"x": "(now.eager = true, matrix())"},
    "borrow": {"tensor": "gy_var_get(the(A_VAR))"},
    "embedding|one_hot": {"rows": "2", "depth": "2"},
    "model_add_loss": {"output": '"name"'},
    "scope_leave": {"t": '(gy_scope_enter(the(A_TRACE), "name"), the(A_TRACE))'},
    "grad": {"y": f"total({WEIGHT})", "wrt": "gy_ref(the(A_TRACE), the(A_VAR))"},
    "custom_gradient": {"backward": "first_item"},
    "convolve|conv1d|sequence_max|sequence_mean": {"x": CUBE, "kernel": CUBE},
    "conv2d|max_pool|mean_pool": {"x": IMAGES},
    "dynamic_rnn": {"state": "GY_NONE"},
    "static_rnn": {"inputs": TUPLE, "state": "GY_NONE"},
    "raw_rnn": {"loop": "decode_once"},
    "summary": {"x": SCALAR},
    "summary_write": {"tensor": "(gy_tensor){GY_F32, GY_SHAPE(1), &(float){1}}"},
    "iterations_parse": {"text": '"5m"'},
    "run_output|field_tensor|field_number": {"path": '""'},
    "run_output": {"run": "(gy_run_call(the(A_RUN)), the(A_RUN))"},
    "file_read|dataset_from_file": {"path": "ARRAY_FILE"},
    "checkpoint_read|exported_state_load": {"path": "saved_checkpoint()"},
    "checkpoint_parse": {
        "bytes": "gy_checkpoint_bytes(the(A_CHECKPOINT), NULL)",
        "size": "checkpoint_size()",
    },
    "exported_state_save|exported_state_load": {
        "layout": '&(gy_layout){0, 0, 1, &(gy_member){"name", GY_MEMBER_STREAM, .size = 4}}',
        "state": "&(float){1}",
    },
    "file_write": {"bytes": '"x"'},
    "checkpoint_note": {"key": '"gyre.format"'},
    "dataset_from_ragged": {"offsets": "(gy_tensor){GY_I64, GY_SHAPE(2), (int64_t[]){0, 2}}"},
    "dataset_bucket": {"path": '""'},
    "iterator_seek": {"position": "gy_iterator_position(the(A_ITERATOR))"},
    "iterator_distribute": {"batch_size": "2"},
    "weights_leave": {"weights": "entered_weights()"},
    "var_list": {"vars": "&(gy_var *){the(A_VAR)}", "capacity": "0"},
    "checkpoint_new": {"context": "(the(A_VAR), the(A_CONTEXT))"},
    "var_bound": {"high": "1"},
    "var_bound_each": dict.fromkeys(["low", "high"], "gy_var_get(the(A_VAR))"),
    "map_nest": {"nests": TUPLE},
    "minimize_over": {"variables": "gy_ref(the(A_TRACE), the(A_VAR))"},
    "save_weights|load_weights": {"context": "(the(A_VAR), the(A_CONTEXT))"},
    "load_weights|model_load": {"path": "saved_checkpoint()"},
    "model_save": {
        "model": "(gy_weights_enter(gy_model_weights(the(A_MODEL))), "
        'gy_var_create(the(A_CONTEXT), "own", GY_F32, GY_SCALAR, NULL, NULL), '
        "gy_weights_leave(gy_model_weights(the(A_MODEL))), the(A_MODEL))"
    },
    "controller_add_actions": {"condition": "NULL"},
    "controller_evaluate_continuously": {"controller": "a_watcher()"},
    "controller_restore_best": {
        "controller": "(gy_controller_evaluate(the(A_CONTROLLER), 1), the(A_CONTROLLER))"
    },
}


def sound_argument(function, c_type, name, structs, objects):
    for pattern, arguments in BY_FUNCTION.items():
        if re.fullmatch(pattern, function[3:]) and name in arguments:
            return arguments[name]
    for (named_type, pattern), argument in BY_NAME.items():
        if c_type == named_type and re.fullmatch(pattern, name):
            return argument
    base = re.search(r"(?:const )?(\w+)", c_type)[1]
    if c_type in BY_TYPE:
        return BY_TYPE[c_type]
    if base in objects:
        kind = "A_" + base[3:].upper()
        return f"place_for({kind})" if c_type.endswith("**") else f"the({kind})"
    if structs.get(base, "").startswith(" size_t size;"):
        fields = [FIELDS[base]] if base in FIELDS else []
        fields += [".release = counted_release()"] * ("gy_release_fn release;" in structs[base])
        return sized(base, ", ".join(fields))
    return f"&({c_type[:-1]}){{0}}" if c_type.endswith("*") else "0"
