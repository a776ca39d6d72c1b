/* Links graphs and functions: finds the op of each node, and the slot of each name. Names are found
   by sorting, since a file could choose them to collide in a hash table. */
#include "import/link.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "import/linker.h"
#include "import/op.h"
#include "import/stored_tensors.h"

enum {
    NEWEST_OPSET = 29,
    MOST_DEPTH = 48,             /* of graphs and calls, which take stack while they are traced */
    MOST_CALLED_STEPS = 1 << 20, /* beyond those in the file; a few calls can multiply them */
    FUNCTION_DEFAULTS_FIELD = 11,
};

typedef struct definition {
    const char *name;
    int slot;
    int64_t from; /* the first step that may use it */
} definition;

/* The names of one graph or function. */
typedef struct name_scope {
    const struct name_scope *outer;
    Onnx__OperatorSetIdProto *const *opsets;
    size_t opset_count;
    bool is_in_function;
    LIST(definition) names;
    int64_t position; /* of the step that is being linked */
} name_scope;

/* ---- Names */

static int by_name(const void *a, const void *b) {
    return strcmp(((const definition *)a)->name, ((const definition *)b)->name);
}

/* A value without a name has a slot too, which nothing can read. */
static bool define(linker *k, name_scope *s, const char *name, int64_t from, int *slot) {
    *slot = (int)k->marks.count;
    return LIST_PUSH(k->ledger, k->marks, 0) &&
           (!*text_of(name) || LIST_PUSH(k->ledger, s->names, (definition){name, *slot, from}));
}

static bool sort_names(linker *k, name_scope *s) {
    if (s->names.count) qsort(s->names.at, (size_t)s->names.count, sizeof *s->names.at, by_name);
    for (int64_t i = 1; i < s->names.count; i++)
        if (by_name(&s->names.at[i - 1], &s->names.at[i]) == 0)
            return ledger_fail(k->ledger, GY_BAD_FILE, "it defines \"%.100s\" twice",
                               s->names.at[i].name);
    return true;
}

static const definition *find_own(const name_scope *s, const char *name) {
    if (!s->names.count) return NULL;
    return bsearch(&(definition){text_of(name)}, s->names.at, (size_t)s->names.count,
                   sizeof *s->names.at, by_name);
}

static bool resolve(linker *k, const name_scope *s, const char *name, int *slot) {
    *slot = NO_SLOT;
    if (!*text_of(name)) return true;
    for (; s && *slot == NO_SLOT; s = s->outer) {
        const definition *found = find_own(s, name);
        if (found && found->from <= s->position) *slot = found->slot;
    }
    return *slot != NO_SLOT || ledger_fail(k->ledger, GY_BAD_FILE,
                                           "it uses \"%.100s\" before anything defines it", name);
}

/* ---- Tensors and attributes */

static graph *link_subgraph(linker *k, const name_scope *outer, const Onnx__GraphProto *proto);

static stored *link_tensor(linker *k, Onnx__TensorProto *proto) {
    stored *s = LEDGER_NEW(k->ledger, stored, 1);
    if (!s) return NULL;
    *s = (stored){proto, {text_of(proto->name)}};
    if (proto->n_dims > GY_MAX_RANK)
        note_lack(k, "more than %d axes", GY_MAX_RANK);
    else if (proto->segment)
        note_lack(k, "tensors in segments");
    else if (check_element_type(k, proto->data_type) &&
             !decode_tensor(k->ledger, k->path, proto, &s->field.tensor))
        return NULL;
    return s;
}

/* `s` is NULL where there may be no graph. */
static bool link_attribute(linker *k, const name_scope *s, Onnx__AttributeProto *proto,
                           attribute *a) {
    a->proto = proto;
    if (proto->t && !(a->tensor = link_tensor(k, proto->t))) return false;
    if (proto->g && !s) note_lack(k, "graphs as attributes of functions");
    return !proto->g || !s || (a->graph = link_subgraph(k, s, proto->g));
}

static bool is_parameter(const function *f, const char *name) {
    for (size_t i = 0; i < f->proto->n_attribute; i++)
        if (strcmp(f->proto->attribute[i], name) == 0) return true;
    for (int64_t i = 0; i < f->defaults.count; i++)
        if (strcmp(text_of(f->defaults.at[i].proto->name), name) == 0) return true;
    return false;
}

static bool link_attributes(linker *k, const name_scope *s, step *p) {
    enum { MOST_ATTRIBUTES = 256 }; /* they are searched one by one */
    const char *type = text_of(p->proto->op_type);
    if (p->proto->n_attribute > MOST_ATTRIBUTES)
        return ledger_fail(k->ledger, GY_BAD_FILE, "a %.60s has more than %d attributes", type,
                           MOST_ATTRIBUTES);
    for (size_t i = 0; i < p->proto->n_attribute; i++) {
        Onnx__AttributeProto *a = p->proto->attribute[i];
        const char *name = text_of(a->name);
        for (size_t j = 0; j < i; j++)
            if (strcmp(name, text_of(p->proto->attribute[j]->name)) == 0)
                return ledger_fail(k->ledger, GY_BAD_FILE, "a %.60s has attribute %.60s twice",
                                   type, name);
        if (p->op ? word_position(p->op->attributes, name) < 0
                  : p->function && !is_parameter(p->function, name))
            note_lack(k, "%.60s's attribute %.60s", type, name);
        if (p->op && a->has_i && word_position("to dtype output_datatype", name) >= 0)
            check_element_type(k, a->i);
        if (!link_attribute(k, p->function ? NULL : s, a, &p->attributes[i])) return false;
    }
    return true;
}

/* ---- Functions */

static bool link_steps(linker *k, name_scope *s, graph *g, Onnx__NodeProto *const *nodes,
                       size_t count);
static bool finish_graph(linker *k, graph *g);

static const char *domain_of(const char *domain) {
    return strcmp(text_of(domain), "ai.onnx") == 0 ? "" : text_of(domain);
}

static int by_domain_and_name(const void *first, const void *second) {
    const Onnx__FunctionProto *a = ((const function *)first)->proto,
                              *b = ((const function *)second)->proto;
    int order = strcmp(domain_of(a->domain), domain_of(b->domain));
    return order ? order : strcmp(text_of(a->name), text_of(b->name));
}

static bool sort_functions(linker *k) {
    const Onnx__ModelProto *proto = k->model->proto;
    k->functions = LEDGER_NEW(k->ledger, function, proto->n_functions);
    if (!k->functions) return false;
    for (size_t i = 0; i < proto->n_functions; i++) k->functions[i].proto = proto->functions[i];
    qsort(k->functions, proto->n_functions, sizeof *k->functions, by_domain_and_name);
    for (size_t i = 1; i < proto->n_functions; i++)
        if (by_domain_and_name(&k->functions[i - 1], &k->functions[i]) == 0)
            note_lack(k, "overloads of function %.60s", text_of(k->functions[i].proto->name));
    return true;
}

static graph *graph_new(linker *k, size_t input_count, size_t output_count) {
    if (++k->depth > MOST_DEPTH)
        ledger_fail(k->ledger, GY_BAD_FILE, "its graphs and functions are nested more than %d deep",
                    MOST_DEPTH);
    graph *g = LEDGER_NEW(k->ledger, graph, 1);
    if (!g) return NULL;
    *g = (graph){.inputs = LEDGER_NEW(k->ledger, int, input_count),
                 .outputs = LEDGER_NEW(k->ledger, int, output_count),
                 .output_count = (int64_t)output_count};
    return k->ledger->status == GY_OK ? g : NULL;
}

static bool link_defaults(linker *k, function *f) {
    enum { MOST_PARAMETERS = 256 };
    size_t count;
    Onnx__AttributeProto **defaults = (Onnx__AttributeProto **)wire_later_field(
        k->ledger, &f->proto->base, FUNCTION_DEFAULTS_FIELD, &onnx__attribute_proto__descriptor,
        &count);
    if (count + f->proto->n_attribute > MOST_PARAMETERS)
        return ledger_fail(k->ledger, GY_BAD_FILE, "a function has more than %d attributes",
                           MOST_PARAMETERS);
    for (size_t i = 0; i < count; i++) {
        attribute a = {0};
        if (!link_attribute(k, NULL, defaults[i], &a) || !LIST_PUSH(k->ledger, f->defaults, a))
            return false;
    }
    return k->ledger->status == GY_OK;
}

/* A function is linked at its first call, so one that nothing calls may lack what it likes. */
static bool link_function(linker *k, function *f) {
    const Onnx__FunctionProto *proto = f->proto;
    if (f->body) return true;
    if (f->is_being_linked)
        return ledger_fail(k->ledger, GY_BAD_FILE, "function %.60s calls itself",
                           text_of(proto->name));
    f->is_being_linked = true;
    name_scope s = {NULL, proto->opset_import, proto->n_opset_import, .is_in_function = true};
    graph *g = graph_new(k, proto->n_input, proto->n_output);
    if (!g || !link_defaults(k, f)) return false;
    for (size_t i = 0; i < proto->n_input; i++)
        if (!define(k, &s, proto->input[i], 0, &g->inputs[g->input_count++])) return false;
    if (!link_steps(k, &s, g, proto->node, proto->n_node)) return false;
    for (size_t i = 0; i < proto->n_output; i++)
        if (!resolve(k, &s, proto->output[i], &g->outputs[i])) return false;
    f->body = g;
    return finish_graph(k, g);
}

/* ---- Steps */

static int64_t opset_of(const name_scope *s) {
    enum { MOST_OPSETS = 64 }; /* each step looks here */
    for (size_t i = 0; i < s->opset_count && i < MOST_OPSETS; i++)
        if (!*domain_of(s->opsets[i]->domain)) return s->opsets[i]->version;
    return 0;
}

static bool check_counts(linker *k, const step *p, int64_t least, int64_t most) {
    int64_t count = (int64_t)p->proto->n_input;
    bool has_all = count >= least && count <= most;
    for (int64_t i = 0; has_all && i < least; i++) has_all = p->inputs[i] != NO_SLOT;
    if (has_all && p->proto->n_output > 0) return true;
    return ledger_fail(k->ledger, GY_BAD_FILE,
                       "%.60s \"%.100s\" has too few or too many inputs, or no output",
                       text_of(p->proto->op_type), text_of(p->proto->name));
}

static bool link_op(linker *k, const name_scope *s, step *p) {
    const char *type = text_of(p->proto->op_type), *domain = domain_of(p->proto->domain);
    p->version = opset_of(s);
    p->op = *domain ? NULL : find_op(type);
    if (p->op && p->version < 1)
        return ledger_fail(k->ledger, GY_BAD_FILE, "it does not say which operator set it uses");
    if (p->op && p->version > NEWEST_OPSET) note_lack(k, "opset %" PRId64, p->version);
    if (p->op && p->version < p->op->since) note_lack(k, "%s before opset %d", type, p->op->since);
    if (p->op) return p->version < p->op->since || check_counts(k, p, p->op->least, p->op->most);

    function key = {&(Onnx__FunctionProto){.name = p->proto->op_type, .domain = p->proto->domain}};
    function *f =
        bsearch(&key, k->functions, k->model->proto->n_functions, sizeof key, by_domain_and_name);
    if (!f)
        note_lack(k, "%.60s%s%.60s", domain, *domain ? "." : "", *type ? type : "a nameless op");
    p->function = f;
    return !f || (link_function(k, f) && check_counts(k, p, 0, f->body->input_count));
}

static bool link_step(linker *k, const name_scope *s, step *p) {
    p->inputs = LEDGER_NEW(k->ledger, int, p->proto->n_input);
    p->attributes = LEDGER_NEW(k->ledger, attribute, p->proto->n_attribute);
    if (!p->inputs || !p->attributes) return false;
    for (size_t i = 0; i < p->proto->n_input; i++)
        if (!resolve(k, s, p->proto->input[i], &p->inputs[i])) return false;
    if (!link_op(k, s, p) || !link_attributes(k, s, p)) return false;

    bool is_constant = p->op && strcmp(p->op->name, "Constant") == 0 && p->proto->n_attribute;
    stored *tensor = is_constant && !s->is_in_function ? p->attributes->tensor : NULL;
    if (!tensor) return true;
    tensor->field.path = p->proto->output[0];
    tensor->slot = p->outputs[0];
    return LIST_PUSH(k->ledger, k->constants, tensor);
}

static bool link_steps(linker *k, name_scope *s, graph *g, Onnx__NodeProto *const *nodes,
                       size_t count) {
    g->steps = LEDGER_NEW(k->ledger, step, count);
    if (!g->steps) return false;
    g->step_count = (int64_t)count;
    k->step_count += g->step_count;
    for (int64_t i = 0; i < g->step_count; i++) {
        step *p = &g->steps[i];
        *p = (step){nodes[i], .outputs = LEDGER_NEW(k->ledger, int, nodes[i]->n_output)};
        if (!p->outputs) return false;
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            if (!define(k, s, nodes[i]->output[j], i + 1, &p->outputs[j])) return false;
    }
    if (!sort_names(k, s)) return false;
    for (; s->position < g->step_count; s->position++)
        if (!link_step(k, s, &g->steps[s->position])) return false;
    return true;
}

/* ---- Graphs */

/* What must be known needs all that it is computed from, unless only a shape or a type of that. */
static void mark_operands(linker *k, const step *p) {
    uint8_t *marks = k->marks.at, wanted = 0;
    for (size_t i = 0; i < p->proto->n_output; i++) wanted |= marks[p->outputs[i]] & MUST_BE_KNOWN;
    for (size_t i = 0; i < p->proto->n_input; i++) {
        uint8_t *mark = &marks[p->inputs[i]];
        unsigned bit = i < 16 ? OPERAND(i) : 0;
        if (p->function) *mark |= wanted | marks[p->function->body->inputs[i]];
        if (!p->op) continue;
        if (!(p->op->unread & bit)) *mark |= wanted;
        if (p->op->known & bit) *mark |= MUST_BE_KNOWN;
        if (p->op->statistics & bit) *mark |= IS_STATISTIC;
    }
}

static void include(graph *g, const graph *inner) {
    g->cost += inner->cost;
    if (inner->depth >= g->depth) g->depth = inner->depth + 1;
}

static bool finish_graph(linker *k, graph *g) {
    g->cost = g->step_count + g->input_count + g->output_count;
    k->step_count += g->input_count + g->output_count;
    for (int64_t i = g->step_count - 1; i >= 0; i--) {
        const step *p = &g->steps[i];
        mark_operands(k, p);
        if (p->function) include(g, p->function->body);
        for (size_t j = 0; j < p->proto->n_attribute; j++) {
            if (!p->attributes[j].graph) continue;
            include(g, p->attributes[j].graph);
            k->model->has_control_flow = true;
        }
    }
    k->depth--;
    if (g->depth > MOST_DEPTH)
        return ledger_fail(k->ledger, GY_BAD_FILE,
                           "its graphs and functions are nested more than %d deep", MOST_DEPTH);
    return g->cost <= k->step_count + MOST_CALLED_STEPS ||
           ledger_fail(k->ledger, GY_BAD_FILE, "its functions expand to more than %d nodes",
                       MOST_CALLED_STEPS);
}

static bool link_initializers(linker *k, name_scope *s, const Onnx__GraphProto *proto, graph *g) {
    g->initializers = LEDGER_NEW(k->ledger, stored *, proto->n_initializer);
    if (!g->initializers) return false;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        stored *x = g->initializers[g->initializer_count++] = link_tensor(k, proto->initializer[i]);
        if (!x || !define(k, s, x->field.path, 0, &x->slot)) return false;
        if (!s->is_in_function && !LIST_PUSH(k->ledger, k->constants, x)) return false;
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__TensorProto *values = proto->sparse_initializer[i]->values;
        note_lack(k, "sparse tensors");
        if (values && !define(k, s, values->name, 0, &(int){0})) return false;
    }
    return sort_names(k, s);
}

/* The slots of a graph's initializers follow one another. */
static bool link_default(linker *k, const graph *g, int slot, const Onnx__ValueInfoProto *input) {
    int64_t position = g->initializer_count ? slot - g->initializers[0]->slot : 0;
    if (position >= g->initializer_count) return true; /* it is sparse, and has been refused */
    return describe_default(k, g->initializers[position], input);
}

/* Those of the graph's inputs that are not initializers are put into `inputs`. */
static graph *link_graph(linker *k, name_scope s, const Onnx__GraphProto *proto,
                         Onnx__ValueInfoProto **inputs) {
    graph *g = graph_new(k, proto->n_input, proto->n_output);
    if (!g || !link_initializers(k, &s, proto, g)) return NULL;
    for (size_t i = 0; i < proto->n_input; i++) {
        const definition *initializer = find_own(&s, proto->input[i]->name);
        if (!initializer)
            inputs[g->input_count++] = proto->input[i];
        else if (!s.outer && !link_default(k, g, initializer->slot, proto->input[i]))
            return NULL;
    }
    for (int64_t i = 0; i < g->input_count; i++)
        if (!define(k, &s, inputs[i]->name, 0, &g->inputs[i])) return NULL;
    if (!link_steps(k, &s, g, proto->node, proto->n_node)) return NULL;
    for (size_t i = 0; i < proto->n_output; i++)
        if (!resolve(k, &s, proto->output[i]->name, &g->outputs[i])) return NULL;
    return finish_graph(k, g) ? g : NULL;
}

static graph *link_subgraph(linker *k, const name_scope *outer, const Onnx__GraphProto *proto) {
    Onnx__ValueInfoProto **inputs = LEDGER_NEW(k->ledger, Onnx__ValueInfoProto *, proto->n_input);
    name_scope s = {outer, outer->opsets, outer->opset_count, outer->is_in_function};
    return inputs ? link_graph(k, s, proto, inputs) : NULL;
}

bool link_model(gy_onnx *model, const char *path) {
    linker k = {model, &model->ledger, path};
    const Onnx__ModelProto *proto = model->proto;
    if (!proto->graph) return ledger_fail(k.ledger, GY_BAD_FILE, "it is not ONNX: it has no graph");
    Onnx__ValueInfoProto **inputs =
        LEDGER_NEW(k.ledger, Onnx__ValueInfoProto *, proto->graph->n_input);
    if (!inputs || !LIST_PUSH(k.ledger, k.marks, 0) /* for NO_SLOT */ || !sort_functions(&k))
        return false;
    name_scope s = {NULL, proto->opset_import, proto->n_opset_import};
    model->graph = link_graph(&k, s, proto->graph, inputs);
    model->slot_count = (int)k.marks.count;
    return model->graph && describe_ports(&k, inputs) && check_no_lacks(&k) && list_weights(&k);
}
