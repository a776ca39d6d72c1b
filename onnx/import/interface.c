/* Describes what a model shows to its user: its inputs, its outputs and its weights. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "import/element_types.h"
#include "import/linker.h"

static void describe_tensor(linker *k, const Onnx__TypeProto__Tensor *tensor, port *p) {
    p->type = tensor->elem_type;
    if (p->type == ONNX_UNDEFINED || !check_element_type(k, p->type)) return;
    p->described.dtype = element_type_of(p->type)->dtype;
    if (!tensor->shape) return;
    if (tensor->shape->n_dim > GY_MAX_RANK) {
        note_lack(k, "more than %d axes", GY_MAX_RANK);
        return;
    }
    gy_shape *shape = &p->described.shape;
    shape->rank = (int64_t)tensor->shape->n_dim;
    for (int64_t i = 0; i < shape->rank; i++) {
        const Onnx__TensorShapeProto__Dimension *dim = tensor->shape->dim[i];
        bool is_fixed = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        shape->dims[i] = is_fixed && dim->dim_value >= 0 ? dim->dim_value : GY_ANY;
    }
}

static bool is_case(const Onnx__TypeProto *type, Onnx__TypeProto__ValueCase kind) {
    return type && type->value_case == kind;
}

static port describe_port(linker *k, const Onnx__ValueInfoProto *info) {
    port p = {{text_of(info->name), GY_F32, {GY_ANY}}};
    const Onnx__TypeProto *type = info->type;
    p.described.is_optional = is_case(type, ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE);
    if (p.described.is_optional) type = type->optional_type->elem_type;
    p.described.is_sequence = is_case(type, ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE);
    if (p.described.is_sequence) type = type->sequence_type->elem_type;
    if (is_case(type, ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE))
        describe_tensor(k, type->tensor_type, &p);
    else if (type && type->value_case != ONNX__TYPE_PROTO__VALUE__NOT_SET)
        note_lack(k, "maps or nested sequences");
    return p;
}

bool describe_ports(linker *k, Onnx__ValueInfoProto *const *inputs) {
    gy_onnx *m = k->model;
    m->inputs = LEDGER_NEW(k->ledger, port, m->graph->input_count);
    m->outputs = LEDGER_NEW(k->ledger, port, m->graph->output_count);
    if (!m->inputs || !m->outputs) return false;
    for (int64_t i = 0; i < m->graph->input_count; i++) {
        gy_onnx_port *p = &m->inputs[i].described;
        m->inputs[i] = describe_port(k, inputs[i]);
        if (m->inputs[i].type == ONNX_UNDEFINED) note_lack(k, "inputs without a type");
        /* A larger input is data, for each value of which nobody would want a program. */
        p->must_be_fixed = k->marks.at[m->graph->inputs[i]] & MUST_BE_KNOWN && p->shape.rank <= 1 &&
                           !p->is_sequence;
    }
    for (int64_t i = 0; i < m->graph->output_count; i++)
        m->outputs[i] = describe_port(k, m->proto->graph->output[i]);
    return true;
}

bool describe_default(linker *k, stored *s, const Onnx__ValueInfoProto *input) {
    port p = describe_port(k, input);
    p.type = s->proto->data_type;
    p.described.dtype = s->field.tensor.dtype;
    p.described.is_optional = true;
    return (s->input = ledger_copy(k->ledger, &p, sizeof p)) != NULL;
}

/* A variable's name is a path, of which no part may be empty. */
static const char *as_path(ledger *l, const char *name) {
    char *path = LEDGER_NEW(l, char, strlen(name) + 1), *end = path;
    if (!path) return NULL;
    for (; *name; name++)
        if (*name != '/' || (end > path && name[1] && name[1] != '/')) *end++ = *name;
    return *path ? path : "weight";
}

static int by_name_and_slot(const void *first, const void *second) {
    const stored *a = *(stored *const *)first, *b = *(stored *const *)second;
    int order = strcmp(a->field.path, b->field.path);
    return order ? order : a->slot - b->slot;
}

/* What has an infinity is a mask or a bound, and a step of training could make it NaN. */
static bool could_be_weight(const gy_tensor *x) {
    int64_t count = gy_shape_count(x->shape);
    if (!holds_floats(x->dtype) || !x->shape.rank || !count) return false;
    const float *singles = x->data;
    const double *doubles = x->data;
    for (int64_t i = 0; i < count; i++)
        if (x->dtype == GY_F32 ? isinf(singles[i]) : isinf(doubles[i])) return false;
    return true;
}

/* Branches may use one name for different weights. All but the first get a number after it. */
bool list_weights(linker *k) {
    gy_onnx *m = k->model;
    for (int64_t i = 0; i < k->constants.count; i++) {
        stored *s = k->constants.at[i];
        if (k->marks.at[s->slot] || !could_be_weight(&s->field.tensor)) continue;
        s->field.path = as_path(k->ledger, s->field.path);
        if (!s->field.path || !LIST_PUSH(k->ledger, m->weights, s)) return false;
    }
    if (!m->weights.count) return true;
    qsort(m->weights.at, (size_t)m->weights.count, sizeof *m->weights.at, by_name_and_slot);
    const char *latest = m->weights.at[0]->field.path;
    for (int64_t i = 1, number = 1; i < m->weights.count; i++) {
        const char **name = &m->weights.at[i]->field.path;
        number = strcmp(*name, latest) == 0 ? number + 1 : 1;
        latest = *name;
        if (number > 1) *name = ledger_format(k->ledger, "%s#%" PRId64, latest, number);
        if (!*name) return false;
    }
    return true;
}
