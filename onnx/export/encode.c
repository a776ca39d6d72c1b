/* Encodes only what the outputs need, and gives each tensor a name that no other has. The structs
   of protobuf-c hold `char *`, but packing them changes nothing. */
#include "export/encode.h"

#include <inttypes.h>
#include <string.h>

/* Opset 18 is the first in which a scatter can take a maximum. */
enum { OPSET = 18, IR_VERSION = 8 };

typedef struct encoder {
    ledger *ledger;
    LIST(const char *) names; /* those that were asked for */
    int64_t serial;           /* makes all other names distinct */
} encoder;

/* Both give NULL on failure. */
#define POINTERS(e, type, count) LEDGER_NEW((e)->ledger, type *, count)
#define KEEP(e, message) ledger_copy((e)->ledger, &(message), sizeof(message))

/* ---- What is needed */

static bool is_needed(const ox_node *node) {
    for (int64_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->is_needed) return true;
    return false;
}

static void mark_needed(const ox_graph *g) {
    for (int64_t i = 0; i < g->outputs.count; i++) g->outputs.at[i]->is_needed = true;
    for (int64_t i = g->nodes.count - 1; i >= 0; i--) {
        const ox_node *node = &g->nodes.at[i];
        if (!is_needed(node)) continue;
        for (int64_t k = 0; k < node->input_count; k++)
            if (node->inputs[k]) node->inputs[k]->is_needed = true;
        for (const ox_attribute *a = node->attributes; a && a->name; a++)
            if (a->graph) mark_needed(a->graph);
    }
}

/* ---- Names. The encoder's own begin with a percent sign, so no other may. */

static bool is_taken(const encoder *e, const char *name) {
    for (int64_t i = 0; i < e->names.count; i++)
        if (strcmp(e->names.at[i], name) == 0) return true;
    return false;
}

static void claim_name(encoder *e, ox_tensor *x) {
    const char *stem = *x->name == '%' ? ledger_format(e->ledger, "_%s", x->name) : x->name;
    x->name = stem;
    for (int64_t n = 2; x->name && is_taken(e, x->name); n++)
        x->name = ledger_format(e->ledger, "%s_%" PRId64, stem, n);
    if (x->name) LIST_PUSH(e->ledger, e->names, x->name);
}

/* Where two tensors ask for one name, it goes to an input before an output, and to that before a
   constant. */
static void claim_names(encoder *e, const ox_draft *d) {
    for (int64_t i = 0; i < d->top.inputs.count; i++) claim_name(e, d->top.inputs.at[i]);
    for (int64_t i = 0; i < d->top.outputs.count; i++) claim_name(e, d->top.outputs.at[i]);
    for (int64_t i = 0; i < d->constants.count; i++)
        if (d->constants.at[i]->name && !d->constants.at[i]->is_state)
            claim_name(e, d->constants.at[i]);
}

static char *name_of(encoder *e, ox_tensor *x) {
    if (x && !x->name) x->name = ledger_format(e->ledger, "%%%" PRId64, e->serial++);
    return (char *)(x ? x->name : "");
}

static char **names_of(encoder *e, ox_tensor *const *xs, int64_t count) {
    char **names = POINTERS(e, char, count);
    for (int64_t i = 0; names && i < count; i++) names[i] = name_of(e, xs[i]);
    return names;
}

/* ---- Tensors */

static Onnx__TensorShapeProto *encode_shape(encoder *e, const ox_tensor *x) {
    Onnx__TensorShapeProto shape = ONNX__TENSOR_SHAPE_PROTO__INIT;
    shape.n_dim = (size_t)x->shape.rank;
    shape.dim = POINTERS(e, Onnx__TensorShapeProto__Dimension, x->shape.rank);
    for (int64_t i = 0; shape.dim && i < x->shape.rank; i++) {
        Onnx__TensorShapeProto__Dimension size = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
        if (x->shape.dims[i] != GY_ANY) {
            size.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            size.dim_value = x->shape.dims[i];
        } else if (x->size_names && x->size_names[i]) {
            size.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            size.dim_param = (char *)x->size_names[i];
        }
        shape.dim[i] = KEEP(e, size);
    }
    return KEEP(e, shape);
}

static Onnx__ValueInfoProto *describe(encoder *e, ox_tensor *x) {
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = ox_element_type(x->dtype);
    tensor.shape = x->has_shape ? encode_shape(e, x) : NULL;
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type.tensor_type = KEEP(e, tensor);
    Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
    info.name = name_of(e, x);
    info.type = KEEP(e, type);
    return KEEP(e, info);
}

static Onnx__ValueInfoProto **describe_all(encoder *e, const ox_tensors *xs) {
    Onnx__ValueInfoProto **infos = POINTERS(e, Onnx__ValueInfoProto, xs->count);
    for (int64_t i = 0; infos && i < xs->count; i++) infos[i] = describe(e, xs->at[i]);
    return infos;
}

/* ONNX's raw data is little-endian, as every machine is that Gyre runs on. */
static Onnx__TensorProto *encode_constant(encoder *e, ox_tensor *x) {
    Onnx__TensorProto tensor = ONNX__TENSOR_PROTO__INIT;
    tensor.name = name_of(e, x);
    tensor.has_data_type = tensor.has_raw_data = true;
    tensor.data_type = ox_element_type(x->dtype);
    tensor.n_dims = (size_t)x->shape.rank;
    tensor.dims = x->shape.dims;
    tensor.raw_data.len = (size_t)(gy_shape_count(x->shape) * gy_dtype_size(x->dtype));
    tensor.raw_data.data = (uint8_t *)x->data;
    return KEEP(e, tensor);
}

static void add_constants(encoder *e, const ox_draft *d, Onnx__GraphProto *top) {
    top->initializer = POINTERS(e, Onnx__TensorProto, d->constants.count);
    for (int64_t i = 0; top->initializer && i < d->constants.count; i++) {
        ox_tensor *x = d->constants.at[i];
        if (x->is_needed || x->is_state)
            top->initializer[top->n_initializer++] = encode_constant(e, x);
    }
}

/* ---- Nodes and graphs */

static Onnx__GraphProto *encode_graph(encoder *e, const ox_graph *g);

static Onnx__AttributeProto *encode_attribute(encoder *e, const ox_attribute *a) {
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.name = (char *)a->name;
    attribute.has_type = true;
    if (a->graph) {
        attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH;
        attribute.g = encode_graph(e, a->graph);
    } else if (a->text) {
        attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
        attribute.has_s = true;
        attribute.s = (ProtobufCBinaryData){strlen(a->text), (uint8_t *)a->text};
    } else if (a->numbers.rank) {
        attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
        attribute.n_ints = (size_t)a->numbers.rank;
        attribute.ints = (int64_t *)a->numbers.dims;
    } else {
        attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        attribute.has_i = true;
        attribute.i = a->number;
    }
    return KEEP(e, attribute);
}

static Onnx__NodeProto *encode_node(encoder *e, const ox_node *from) {
    Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
    node.op_type = (char *)from->op;
    if (from->label)
        node.name = ledger_format(e->ledger, "%s (%" PRId64 ")", from->label, e->serial++);
    node.n_input = (size_t)from->input_count;
    node.input = names_of(e, from->inputs, from->input_count);
    node.n_output = (size_t)from->output_count;
    node.output = names_of(e, from->outputs, from->output_count);
    if (from->attributes) node.attribute = POINTERS(e, Onnx__AttributeProto, OX_MOST_ATTRIBUTES);
    for (const ox_attribute *a = from->attributes; node.attribute && a->name; a++)
        node.attribute[node.n_attribute++] = encode_attribute(e, a);
    return KEEP(e, node);
}

static Onnx__GraphProto *encode_graph(encoder *e, const ox_graph *g) {
    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    graph.name = g->outer ? ledger_format(e->ledger, "inner%" PRId64, e->serial++) : "main";
    graph.n_input = (size_t)g->inputs.count;
    graph.input = describe_all(e, &g->inputs);
    graph.node = POINTERS(e, Onnx__NodeProto, g->nodes.count);
    for (int64_t i = 0; graph.node && i < g->nodes.count; i++)
        if (is_needed(&g->nodes.at[i]))
            graph.node[graph.n_node++] = encode_node(e, &g->nodes.at[i]);
    graph.n_output = (size_t)g->outputs.count;
    graph.output = describe_all(e, &g->outputs);
    return KEEP(e, graph);
}

/* ---- The model */

static void add_notes(encoder *e, const gy_onnx_export_options *o, Onnx__ModelProto *model) {
    model->n_metadata_props = (size_t)o->note_count;
    model->metadata_props = POINTERS(e, Onnx__StringStringEntryProto, o->note_count);
    for (int64_t i = 0; model->metadata_props && i < o->note_count; i++) {
        Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
        entry.key = (char *)o->notes[i].key;
        entry.value = (char *)o->notes[i].text;
        model->metadata_props[i] = KEEP(e, entry);
    }
}

Onnx__ModelProto ox_encode(ox_draft *d, const gy_onnx_export_options *options) {
    encoder *e = &(encoder){d->ledger};
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    if (ox_failed(d)) return model;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.producer_name = "Gyre";
    model.producer_version = (char *)gy_version();
    model.doc_string = (char *)options->description;
    add_notes(e, options, &model);

    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    opset.domain = "";
    opset.has_version = true;
    opset.version = OPSET;
    Onnx__OperatorSetIdProto *opsets[] = {KEEP(e, opset)};
    model.n_opset_import = 1;
    model.opset_import = KEEP(e, opsets);

    mark_needed(&d->top);
    claim_names(e, d);
    model.graph = encode_graph(e, &d->top);
    if (model.graph) add_constants(e, d, model.graph);
    return model;
}
