/* Copies forward work into the backward pass, and differentiates the copy. The gradient of a vmap
   is made that way if its rows would be costly to save. */
#include "grad/replay.h"

#include "batch/lanes.h"

/* Effects have happened once already, and a copied entry would pass for one of this callback. */
bool replay_leaves_out(rewriter *r, const ir_node *node, const char *why) {
    if (node->op == &op_source)
        ir_fail(r->g,
                "%s, so it can neither draw from an iterator nor meet other replicas, as a summed "
                "or masked loss does; do that outside the loop",
                why);
    if (node->op == &op_entry) rewrite_as(r, node->results, rewritten(r, node->operands[0]));
    return node->op == &op_entry || node->op->flags & OP_EFFECT;
}

static bool leave_out(rewriter *r, const ir_node *node) {
    return replay_leaves_out(r, node, ((const replay *)r->user)->why);
}

ir_value *replay_leaf(replay *rp, ir_value *original, ir_value *x) {
    frame *f = rp->f;
    ir_region *region = f->g->region;
    f->g->region = rp->region;
    x = ir_alias(f->g, &op_identity, x);
    f->g->region = region;
    if (VEC_PUSH(f->scratch, rp->originals, original)) VEC_PUSH(f->scratch, rp->request.wrt, x);
    return x;
}

static ir_value *capture(rewriter *r, ir_value *x) {
    replay *rp = r->user;
    ir_value *seen = primal(rp->f, x);
    if (rp->region && is_active(rp->f->activity, x)) seen = replay_leaf(rp, x, seen);
    rewrite_as(r, x, seen);
    return seen;
}

void replay_begin(replay *rp, frame *f, const char *why, bool differentiates) {
    rewriter r = {f->g, f->scratch, .replace = leave_out, .capture = capture, .user = rp};
    *rp = (replay){r, f, why, differentiates ? f->g->region : NULL};
}

void replay_seed(replay *rp, ir_value *y, ir_value *seed) {
    seed = ir_refine(rp->f->g, seed, y->type);
    VEC_PUSH(rp->f->scratch, rp->request.outputs, y);
    VEC_PUSH(rp->f->scratch, rp->request.seeds, seed);
}

bool replay_reverse(replay *rp, frame *inner, frame *body) {
    if (!reverse_request(inner, rp->f->g, &rp->request, rp->f->scratch)) return false;
    for (int i = 0; i < rp->originals.count; i++)
        if (rp->originals.at[i])
            credit_all(body, rp->originals.at[i], cotangent_of(inner, rp->request.wrt.at[i]));
    return true;
}

/* ---- The gradient of a vmap */

typedef struct map_survey {
    const ir_region *body;
    bool has_loop, is_ragged, has_source;
} map_survey;

static void survey_value(map_survey *v, const ir_value *x) {
    v->is_ragged = v->is_ragged || (x && (x->type.depth || ir_type_is_local(&x->type, v->body)));
}

static void survey_region(map_survey *v, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        v->has_source = v->has_source || node->op == &op_source;
        for (int i = 0; i < node->result_count; i++) survey_value(v, &node->results[i]);
        if (!c) continue;
        v->has_loop = v->has_loop || control_is_loop(c);
        v->is_ragged = v->is_ragged || (c->count && ir_is_local(c->count, v->body));
        FOR_EACH (ir_port *, port, c->ports) survey_value(v, (*port)->result);
        for (int i = 0; i < c->region_count; i++) survey_region(v, &c->regions[i]);
    }
}

/* What differs in size from row to row would have to go into a list, which neither vectors nor
   threads can share. And a loop of small work is faster to run again than to fetch from memory. */
bool is_worth_replaying(const ir_control *loop) {
    map_survey v = {loop->regions};
    survey_region(&v, loop->regions);
    return !v.has_source && (v.is_ragged || (v.has_loop && suits_lanes(loop->regions)));
}

/* No row's work depends on what the rows before have left in a carry, so each starts from the
   carry's first value. */
void reverse_map_by_replay(frame *f, ir_control *loop) {
    ir_graph *g = f->g;
    int port_count = loop->ports.count;
    ir_control *back = loop_open(g, primal(f, loop->count), NULL, !loop->reverse);
    ir_value **ends = back ? carry_cotangents(f, loop, port_count, back) : NULL;
    if (!ends) return;
    back->mapping = MAP_OF_ROWS;
    replay rp;
    replay_begin(&rp, f, "the gradient of a vmap runs its rows again", true);
    rewrite_as(&rp.r, loop->index, back->index);
    FOR_EACH (ir_port *, entry, loop->ports) {
        const ir_port *port = *entry;
        if (!port->param) continue;
        ir_value *x = primal(f, port->init);
        if (port->kind == PORT_SCAN) x = loop_scan(g, back, x);
        rewrite_as(&rp.r, port->param,
                   is_active(f->activity, port->param) ? replay_leaf(&rp, NULL, x) : x);
    }
    rewrite_region(&rp.r, loop->regions);
    for (int i = 0; i < port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        ir_value *seed = ends[i] ? ends[i] : scan_cotangent(f, port, back);
        if (seed) replay_seed(&rp, rewritten(&rp.r, port->yields[0]), seed);
    }

    frame inner, body = frame_inside(f, NULL);
    if (!replay_reverse(&rp, &inner, &body)) return;
    for (int i = 0; i < port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (port->param)
            ends[i] = yield_cotangent(&inner, port, rewritten(&rp.r, port->param), ends[i], back);
    }
    close_backward_loop(&body, loop, back);
    credit_first_values(f, loop, port_count, ends);
}
