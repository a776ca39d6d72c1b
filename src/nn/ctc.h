/* The recursion behind `gy_ctc_loss`. */
#ifndef GYRE_NN_CTC_H
#define GYRE_NN_CTC_H

#include "gyre/trace.h"

/* The loss of each row, which is zero where `mask` is false. The logits and labels must be tensors
   of floats and of integers, and this checks all else. The lengths and the mask may be None. */
gy_value ctc_losses(gy_value logits, gy_value labels, gy_value logit_lengths,
                    gy_value label_lengths, int64_t blank, gy_value mask);

#endif
