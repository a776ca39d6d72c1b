/* Chooses how many rows go into a part, and says how much work there is to share. */
#include <string.h>

#include "passes/split/splitter.h"

enum {
    OPEN_SIZE = 64, /* the guess */

    /* A part's widest value takes so many bytes, so that a few of them stay in L1; but no fewer
       than the second, below which the time goes into starting each op. */
    PART_BYTES = 8192,
    LEAST_BYTES = 1024,
    CACHED_BYTES = 32 << 10, /* a group whose values are no larger gains only by more cores */
    STACK_BYTES = 256 << 10, /* what a part's loop saves should stay in L2 */
    LINE_BYTES = 64,         /* cores do not share a cache line */

    PRODUCT_ROWS = 96,      /* enough to repay reading the weights, */
    LEAST_PRODUCT_ROWS = 4, /* and enough to keep the multipliers busy */

    LEAST_WORK = 1 << 15, /* additions, below which a group is left as it is */
};

/* ---- Work */

int64_t guess_size(ir_dim dim) {
    if (!dim.of) return dim.n;
    if (!ir_is(dim.of, &op_size_mul)) return OPEN_SIZE;
    return size_mul(guess_size(ir_dim_of(ir_operand(dim.of, 0))),
                    guess_size(ir_dim_of(ir_operand(dim.of, 1))));
}

static int64_t guess_product(const ir_type *type, int from, int to) {
    int64_t count = 1;
    for (int i = from; i < to; i++) count = size_mul(count, guess_size(type->dims[i]));
    return count;
}

static int64_t guess_count(const ir_type *type) { return guess_product(type, 0, type->rank); }

int64_t guess_bytes(const ir_type *type) {
    return size_mul(guess_count(type), gy_dtype_size(type->dtype));
}

/* Of each element of its box. */
static int64_t element_cost(const ir_node *node) {
    enum { UNTUNED = 16, PRODUCTS_PER_ADDITION = 2 };
    const op_def *op = node->op;
    const ir_type *type = &op_box(node)->type;
    int64_t cost = op->kind == KIND_MAP      ? op->cost
                   : op->kind == KIND_VIEW   ? 0
                   : op->kind == KIND_OPAQUE ? UNTUNED
                                             : CHEAP;
    if (op->kind == KIND_PRODUCT)
        cost += guess_size(node->operands[0]->type.dims[type->rank - 1]) / PRODUCTS_PER_ADDITION;
    return size_mul(cost, type->dtype == GY_F64 ? 2 : 1);
}

static ir_dim trips_of(const ir_control *c) {
    return !control_is_loop(c) ? dim_fixed(1)
           : c->enter          ? dim_fixed(OPEN_SIZE)
                               : ir_dim_of(c->limit);
}

int64_t guess_work(const ir_node *node) {
    const ir_control *c = node->control;
    if (!c)
        return node->result_count == 1
                   ? size_mul(element_cost(node), guess_count(&op_box(node)->type))
                   : 0;
    int64_t work = 0;
    for (int i = 0; i < c->region_count; i++)
        FOR_EACH_NODE (inner, &c->regions[i]) work = size_add(work, guess_work(inner));
    return size_mul(work / c->region_count, guess_size(trips_of(c)));
}

int64_t guess_terms(const ir_node *node) {
    const ir_type *from = &node->operands[0]->type;
    if (node->op->kind == KIND_PRODUCT) return guess_size(from->dims[1]);
    return guess_product(from, node->attrs.axis, node->attrs.axis + node->attrs.span);
}

/* A product's results must also take less memory than the operands that they spare. */
int64_t least_terms(const ir_node *node) {
    enum { OF_A_FOLD = 32, OF_A_PRODUCT = 128 };
    const ir_dim *dims = node->results->type.dims;
    if (node->op->kind != KIND_PRODUCT) return OF_A_FOLD;
    return size_max(OF_A_PRODUCT, size_mul(2, size_min(guess_size(dims[0]), guess_size(dims[1]))));
}

/* Work as a sum of terms, each of which is a number times some open sizes. Few of those differ, so
   the sum is cheap to compute when the sizes are known. */
enum { MOST_TERMS = 8, MOST_FACTORS = 4 };

typedef struct work_term {
    int64_t number;
    int count;
    ir_value *sizes[MOST_FACTORS];
} work_term;

typedef struct work_sum {
    const ir_region *region; /* the group's, outside which no size is known in time */
    int count;
    work_term terms[MOST_TERMS];
} work_sum;

static work_term times(const work_sum *sum, work_term t, ir_dim size) {
    if (size.of && t.count < MOST_FACTORS && region_holds(size.of->region, sum->region))
        t.sizes[t.count++] = size.of;
    else
        t.number = size_mul(t.number, guess_size(size));
    return t;
}

static void add_work(work_sum *sum, const ir_node *node, work_term t) {
    const ir_control *c = node->control;
    for (int i = 0; c && i < c->region_count; i++)
        FOR_EACH_NODE (inner, &c->regions[i]) add_work(sum, inner, times(sum, t, trips_of(c)));
    if (node->result_count != 1 || !element_cost(node) || !op_box(node)->type.rank) return;
    t.number = size_mul(t.number, element_cost(node));
    for (int i = 0; i < op_box(node)->type.rank; i++) t = times(sum, t, op_box(node)->type.dims[i]);
    work_term *like = sum->terms, *end = like + sum->count;
    while (like < end && memcmp(like->sizes, t.sizes, sizeof t.sizes) != 0) like++;
    if (like < end)
        like->number = size_add(like->number, t.number);
    else if (sum->count < MOST_TERMS)
        sum->terms[sum->count++] = t;
}

typedef struct crossing {
    const splitter *s;
    int64_t cost;
} crossing;

/* What a loop stacks on one core is slow to reach another, since it comes a line at a time. */
static void add_crossing(void *user, const ir_value *x, int axis) {
    enum { COST_OF_A_BYTE = 8 };
    crossing *c = user;
    bool is_outside = note_of(c->s, x)->stands == APART;
    if (axis == WHOLE || !is_outside || !x->port || x->port->kind != PORT_STACK) return;
    const ir_control *copy = rewritten(c->s->r, (ir_value *)x)->node->control;
    if (copy && !control_is_parts(copy))
        c->cost = size_add(c->cost, size_mul(guess_bytes(&x->type), COST_OF_A_BYTE));
}

static int64_t cost_of_crossing(const splitter *s, const row_group *all) {
    crossing c = {s};
    FOR_EACH (const ir_node *, node, all->members) each_read(s, *node, add_crossing, &c);
    return c.cost;
}

static ir_value *build_work(rewriter *r, const row_group *all) {
    work_sum sum = {all->members.at[0]->region};
    FOR_EACH (const ir_node *, node, all->members) add_work(&sum, *node, (work_term){1});
    ir_dim total = dim_fixed(0);
    for (const work_term *t = sum.terms; t < sum.terms + sum.count; t++) {
        ir_dim product = dim_fixed(t->number);
        for (int i = 0; i < t->count; i++)
            product = dim_mul(r->g, product, ir_dim_of(rewritten(r, t->sizes[i])));
        total = dim_add(r->g, total, product);
    }
    return ir_dim_value(r->g, total);
}

/* ---- What a row takes */

typedef struct row_survey {
    const splitter *s;
    int64_t rows;         /* of the group, as a guess */
    int64_t widest, run;  /* bytes of a value; and of those, how many are adjacent */
    int64_t in_a_trip;    /* bytes of the widest value inside a loop; 0 if there is no loop */
    int64_t stacked;      /* bytes */
    int64_t product_rows; /* the fewest that it gives any product; 0 if there is none */
    int64_t weights;      /* bytes: the most that the products of any one loop read in each trip */
    int64_t least;        /* rows, for the folds and products across them */
    int stages;           /* that a single nest could not do */
    bool is_exact;        /* no bit of any result depends on the size of a part */
} row_survey;

static void lessen(int64_t *least, int64_t n) { *least = *least ? size_min(*least, n) : n; }

/* How a kernel adds up a row or a column depends on how many lie side by side. */
static bool order_depends_on_part(const ir_node *node, int axis) {
    const ir_type *type = &op_box(node)->type;
    if (node->op->kind == KIND_PRODUCT) return axis == type->rank - 1;
    return node->op->kind == KIND_FOLD && axis >= node->attrs.axis;
}

static int64_t weights_of(const ir_control *loop) {
    int64_t bytes = 0;
    FOR_EACH_NODE (node, loop->regions)
        if (node->op->kind == KIND_PRODUCT && node->operands[1]->region != loop->regions)
            bytes = size_add(bytes, guess_bytes(&node->operands[1]->type));
    return bytes;
}

static void survey_node(row_survey *v, const ir_node *node, bool is_in_loop) {
    const ir_control *c = node->control;
    if (ir_is_loop(node)) v->weights = size_max(v->weights, weights_of(c));
    for (int i = 0; c && i < c->region_count; i++)
        FOR_EACH_NODE (inner, &c->regions[i]) survey_node(v, inner, is_in_loop || ir_is_loop(node));
    for (int i = 0; c && i < c->ports.count; i++)
        if (c->ports.at[i]->kind == PORT_STACK)
            v->stacked = size_add(v->stacked, guess_bytes(&c->ports.at[i]->result->type) / v->rows);
    op_kind kind = node->op->kind;
    v->stages += c || kind == KIND_FOLD || kind == KIND_OPAQUE ? 2 : kind == KIND_PRODUCT;
    int axis = node->result_count == 1 && kind != KIND_VIEW ? axis_of(v->s, node->results) : WHOLE;
    if (axis == WHOLE) return;
    if (is_partial(v->s, node)) {
        v->least = size_max(
            v->least, size_pieces(least_terms(node), size_max(1, guess_terms(node) / v->rows)));
        v->is_exact = false;
        if (kind == KIND_PRODUCT) return;
    }
    const ir_type *box = &(kind == KIND_SCATTER ? node->results : op_box(node))->type;
    if (is_in_loop) v->in_a_trip = size_max(v->in_a_trip, guess_bytes(box) / v->rows);
    if (guess_bytes(box) / v->rows > v->widest) {
        v->widest = guess_bytes(box) / v->rows;
        v->run = v->widest / size_max(1, guess_product(box, 0, axis));
    }
    if (kind == KIND_PRODUCT && axis >= box->rank - 2)
        lessen(&v->product_rows, size_max(1, guess_size(box->dims[axis]) / v->rows));
    v->is_exact = v->is_exact && !order_depends_on_part(node, axis);
}

/* ---- Parts */

static int64_t round_up(int64_t n, int64_t unit) { return size_mul(size_pieces(n, unit), unit); }

static int64_t unit_of(const row_survey *v) {
    int64_t unit = 1;
    while (unit * v->run < LINE_BYTES && unit < LINE_BYTES) unit *= 2;
    while (v->product_rows && unit * v->product_rows < LEAST_PRODUCT_ROWS) unit *= 2;
    return unit;
}

static int64_t rows_for_cache(const row_survey *v) {
    int64_t most = PART_BYTES / v->widest;
    if (v->stacked)
        most = size_max(LEAST_BYTES / v->widest, size_min(most, STACK_BYTES / v->stacked));
    /* Each trip waits for the one before, so it needs several vectors to work on meanwhile. */
    if (v->in_a_trip) most = size_max(most, LEAST_BYTES / v->in_a_trip);
    if (v->product_rows) most = size_max(most, size_pieces(PRODUCT_ROWS, v->product_rows));
    return size_max(most, size_max(v->least, 1));
}

/* Parts that all have one fixed size make the best code, so a size nearby that divides the rows is
   preferred, if it deals out evenly. Gives 0 if there is none. */
static int64_t even_size(int64_t rows, int64_t near, int64_t unit, int64_t shares) {
    enum { MANY = 8 };
    for (int64_t away = 0; away <= near / 2; away += unit)
        for (int64_t size = near - away; size <= near + away; size += size_max(1, 2 * away))
            if (size > 0 && rows % size == 0 &&
                (rows / size % shares == 0 || rows / size >= MANY * shares))
                return size;
    return 0;
}

static void find_tiles(void *user, const ir_value *x, int axis) {
    if (axis == 0 && ir_is(x, &op_reshape)) x = ir_operand(x, 0);
    if (axis != WHOLE && ir_is(x, &op_partition) && x->node->attrs.order[axis] > 1)
        *(bool *)user = true;
}

bool reads_tiles(const splitter *s, const row_group *all) {
    bool found = false;
    FOR_EACH (const ir_node *, node, all->members) each_read(s, *node, find_tiles, &found);
    return found;
}

/* On a GPU, each part gets a team of cores that can hold the weights, and there are as many parts
   as teams. Gives false if that leaves one. */
static bool size_for_teams(const row_survey *v, const row_group *all, ir_parts *parts) {
    enum { MOST_OPEN_ROWS = 256, FEW_OPEN_ROWS = 4 };
    ir_machine m = v->s->machine;
    int64_t teams = m.cores / size_max(size_pieces(v->weights, m.kept_bytes), 1);
    if (!all->has_loop || teams < 2) return false;
    int64_t most = size_max(size_pieces(v->rows, teams), v->least);
    if (all->rows.of)
        *parts = v->is_exact ? (ir_parts){.most = MOST_OPEN_ROWS, .unit = 1}
                             : (ir_parts){.most = size_max(most, FEW_OPEN_ROWS)};
    else
        *parts = (ir_parts){.most = most};
    return all->rows.of || most < v->rows;
}

static bool size_for_caches(const row_survey *v, const row_group *all, bool is_tiled,
                            ir_parts *parts) {
    if (!is_tiled && all->has_loop && cost_of_crossing(v->s, all) > all->work / 2) return false;
    int64_t unit = is_tiled ? 1 : unit_of(v), most = round_up(rows_for_cache(v), unit);
    *parts = (ir_parts){.most = most, .unit = v->is_exact ? unit : 0};
    if (all->rows.of) return true;
    int64_t rows = all->rows.n,
            shares = is_tiled ? INT32_MAX : size_max(1, all->work / SHARED_WORK);
    shares =
        size_max(1, size_min(size_min(shares, rows / unit), v->is_exact ? v->s->machine.cores : 2));
    int64_t count = round_up(size_pieces(rows, most), shares);
    if (count < 2 || (shares < 2 && size_mul(v->widest, rows) <= CACHED_BYTES &&
                      size_mul(v->stacked, rows) <= 2 * STACK_BYTES))
        return false;
    parts->most = round_up(size_pieces(rows, count), unit);
    int64_t even = even_size(rows, parts->most, unit, shares);
    if (even) *parts = (ir_parts){.most = even};
    return even != rows;
}

bool choose_parts(const splitter *s, const row_group *all, ir_parts *parts) {
    row_survey v = {s, size_max(1, guess_size(all->rows)), .widest = 1, .is_exact = true};
    FOR_EACH (const ir_node *, node, all->members) survey_node(&v, *node, false);
    bool is_tiled = reads_tiles(s, all);
    /* One nest, or one product, is shared among the cores without any help. */
    bool is_single = v.stages == 0 || (v.stages == 1 && all->members.count == 1);
    if (!is_tiled && (is_single || (all->work < LEAST_WORK && !all->rows.of))) return false;
    if (!(machine_is_gpu(s->machine) ? size_for_teams(&v, all, parts)
                                     : size_for_caches(&v, all, is_tiled, parts)))
        return false;
    rewriter *r = s->r;
    parts->count = all->rows.of ? rewritten(r, all->rows.of) : ir_int(r->g, all->rows.n);
    parts->work = is_tiled ? ir_int(r->g, INT64_MAX) : build_work(r, all);
    return true;
}
