/* Losses of scores [N, C, ...] for labels [N, ...]. */
#include "import/node.h"

static gy_value likelihood_loss(const node *n, gy_value log_probabilities) {
    enum { MEAN, SUM, NONE };
    gy_value labels = gy_cast(operand(n, 1), GY_I64), zero = gy_int(n->t, 0);
    gy_value counts = find_attribute(n, "ignore_index")
                          ? gy_not_equal(labels, gy_int(n->t, int_attribute(n, "ignore_index", 0)))
                          : gy_equal(labels, labels);
    labels = gy_where(counts, labels, zero);
    gy_value weights = gy_cast(counts, operand_dtype(n, 0));
    if (has_operand(n, 2)) weights = gy_where(counts, gy_gather(operand(n, 2), 0, labels), zero);
    gy_value picked =
        gy_squeeze(gy_gather_along(log_probabilities, 1, gy_expand_dims(labels, 1)), 1);
    gy_value losses = gy_where(counts, gy_neg(gy_mul(picked, weights)), zero);
    int reduction = choice_attribute(n, "reduction", "mean sum none");
    if (reduction == NONE) return losses;
    gy_value total = gy_reduce_sum(losses, NULL);
    return reduction == SUM ? total : gy_div(total, gy_reduce_sum(weights, NULL));
}

static gy_value negative_log_likelihood(node *n) { return likelihood_loss(n, operand(n, 0)); }

static gy_value softmax_cross_entropy(node *n) {
    gy_value log_probabilities = gy_log_softmax(operand(n, 0), 1);
    return GY_TUPLE(n->t, likelihood_loss(n, log_probabilities), log_probabilities);
}

const op loss_ops[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, 2, 3, "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, 2, 3, "ignore_index reduction"},
    {0},
};
