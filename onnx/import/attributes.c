/* Gives ops their attributes. In a function, one may stand for an attribute of the call. */
#include <string.h>

#include "import/node.h"

#define KIND(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

static const attribute *named(const attribute *all, int64_t count, const char *name) {
    for (int64_t i = 0; i < count; i++)
        if (strcmp(text_of(all[i].proto->name), name) == 0) return &all[i];
    return NULL;
}

const attribute *find_attribute(const node *n, const char *name) {
    const attribute *a = named(n->step->attributes, (int64_t)n->step->proto->n_attribute, name);
    if (a && *text_of(a->proto->ref_attr_name))
        a = n->caller ? find_attribute(n->caller, a->proto->ref_attr_name) : NULL;
    const function *f = n->step->function;
    return a || !f ? a : named(f->defaults.at, f->defaults.count, name);
}

static const Onnx__AttributeProto *of_kind(const node *n, const char *name,
                                           Onnx__AttributeProto__AttributeType kind,
                                           const char *what) {
    const attribute *a = find_attribute(n, name);
    if (a && a->proto->type == kind) return a->proto;
    if (a) fail_node(n, "attribute %s must be %s", name, what);
    return NULL;
}

int64_t int_attribute(const node *n, const char *name, int64_t usual) {
    const Onnx__AttributeProto *a = of_kind(n, name, KIND(INT), "an integer");
    return a ? a->i : usual;
}

double float_attribute(const node *n, const char *name, double usual) {
    const Onnx__AttributeProto *a = of_kind(n, name, KIND(FLOAT), "a float");
    return a ? a->f : usual;
}

const char *text_from_bytes(const node *n, ProtobufCBinaryData bytes) {
    char *text = NODE_NEW(n, char, (int64_t)bytes.len + 1);
    return text && bytes.len ? memcpy(text, bytes.data, bytes.len) : "";
}

const char *text_attribute(const node *n, const char *name, const char *usual) {
    const Onnx__AttributeProto *a = of_kind(n, name, KIND(STRING), "a string");
    return a ? text_from_bytes(n, a->s) : usual;
}

int choice_attribute(const node *n, const char *name, const char *words) {
    const char *text = text_attribute(n, name, "");
    int position = *text ? word_position(words, text) : 0;
    if (position < 0) fail_node(n, "Gyre lacks %s \"%.60s\"; it has: %s", name, text, words);
    return position < 0 ? 0 : position;
}

onnx_type type_attribute(const node *n, const char *name, onnx_type usual) {
    int64_t type = int_attribute(n, name, usual);
    if (element_type_of(type)->bytes) return (onnx_type)type;
    fail_node(n, "Gyre lacks type %s, which its attribute %s names", element_type_of(type)->name,
              name);
    return ONNX_FLOAT;
}

const graph *graph_attribute(const node *n, const char *name, int64_t input_count) {
    const attribute *a = find_attribute(n, name);
    if (a && a->graph && a->graph->input_count == input_count) return a->graph;
    fail_node(n, "its %s must be a graph with %d inputs", name, (int)input_count);
    return NULL;
}
