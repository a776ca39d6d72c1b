
/* ---- Products whose b stays in shared memory for all the trips of a loop */

/* Eight neighbouring threads go along k if b lies that way, which suits both memories well enough.
 */
APART void TYPED(keep_columns)(int block, const matrices b, int64_t n, const keeping h) {
    enum { AT_ONCE = 16 };
    int run = b.row == 1 ? 8 : 1, count = (h.k + run - 1) / run * run * h.share;
    REAL *kept = (REAL *)(SHARED + h.offset), loaded[AT_ONCE];
    block_barrier();
    NEVER_UNROLLED for (int first = THREAD; first < count; first += AT_ONCE * THREADS) {
        int places[AT_ONCE];
        ALWAYS_UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            unsigned at = (unsigned)(first + i * THREADS), pair = run == 1 ? at : at / 8;
            int k = (int)(pair / (unsigned)h.share) * run + (int)(at & (unsigned)(run - 1)),
                own = (int)(pair % (unsigned)h.share);
            int64_t j = (int64_t)block * h.share + own;
            places[i] = k < h.k ? k * h.share + own : -1;
            loaded[i] = k < h.k && j < n ? ((REAL *)b.data)[k * b.row + j * b.column] : 0;
        }
        ALWAYS_UNROLLED for (int i = 0; i < AT_ONCE; i++) {
            if (places[i] >= 0) kept[places[i]] = loaded[i];
        }
    }
    block_barrier();
}

DEVICE REAL *TYPED(kept_rows)(keeping h) { return (REAL *)(SHARED + h.offset) + h.k * h.share; }

/* A thread has four columns, and one of so many slices of the terms. */
DEVICE int TYPED(slices_of)(keeping h) {
    return (int)size_min(size_min(THREADS / (h.share / 4), 32), pieces_of(h.k, 4));
}

/* Multiplies the rows that are in shared memory, and leaves the sums of each slice for `kept_sum`.
 */
DEVICE void TYPED(multiply_kept)(keeping h) {
    int quads = h.share / 4, slices = TYPED(slices_of)(h), slice = THREAD / quads;
    const TYPED(quad) *b = (TYPED(quad) *)(SHARED + h.offset) + THREAD;
    const REAL *a = TYPED(kept_rows)(h) + slice * h.rows;
    block_barrier();
    if (slice < slices) {
        TYPED(quad) sums[4] = {{{0}}};
        PARTLY_UNROLLED for (int k = 0; k < h.k; k += slices) {
            if (h.k % slices && k + slice >= h.k) continue;
            TYPED(quad) weights = b[k * quads];
            ALWAYS_UNROLLED for (int n = 0; n < 4 * h.rows; n++) {
                REAL *sum = &sums[n / 4].at[n % 4];
                *sum = FMA(a[k * h.rows + n / 4], weights.at[n % 4], *sum);
            }
        }
        ALWAYS_UNROLLED for (int i = 0; i < h.rows; i++) {
            ((TYPED(quad) *)SHARED)[(slice * h.rows + i) * quads + THREAD % quads] = sums[i];
        }
    }
    block_barrier();
}

/* Of an element of the block's [rows, share]. */
DEVICE REAL TYPED(kept_sum)(keeping h, int at) {
    REAL sums[2] = {0};
    ALWAYS_UNROLLED for (int i = 0; i < TYPED(slices_of)(h); i++) {
        sums[i % 2] += ((REAL *)SHARED)[i * h.rows * h.share + at];
    }
    return sums[0] + sums[1];
}

/* ---- Messages, which have a word for each 32 bits of an element */

enum { TYPED(HALVES) = sizeof(REAL) / 4 };

typedef union TYPED(halves) {
    REAL number;
    uint32_t bits[TYPED(HALVES)];
} TYPED(halves);

DEVICE void TYPED(send)(uint64_t *words, int at, REAL x, unsigned tag) {
    TYPED(halves) parts = {x};
    ALWAYS_UNROLLED for (int i = 0; i < TYPED(HALVES); i++) {
        store_relaxed(&words[at * TYPED(HALVES) + i], (uint64_t)tag << 32 | parts.bits[i]);
    }
}

/* Waits for the elements from `first` on, THREADS apart and below `count`. Gives the message's
 * kind.
 */
DEVICE unsigned TYPED(receive)(const uint64_t *words, int first, int count, unsigned tag,
                               TYPED(halves) * got) {
    for (;; spin()) {
        unsigned differences = 0;
        ALWAYS_UNROLLED for (int n = 0; n < WORDS_AT_ONCE * TYPED(HALVES); n++) {
            int at = first + n / TYPED(HALVES) * THREADS;
            if (n / TYPED(HALVES) * THREADS >= count || at >= count) continue;
            uint64_t word = load_relaxed(&words[at * TYPED(HALVES) + n % TYPED(HALVES)]);
            got[n / TYPED(HALVES)].bits[n % TYPED(HALVES)] = (uint32_t)word;
            differences |= (unsigned)(word >> 32) ^ tag;
        }
        if (differences < REQUEST_KINDS) return differences;
    }
}

/* Every thread of a helper must get a word, to learn the request's kind. */
DEVICE int TYPED(request_size)(keeping h) { return (int)size_max(h.k * h.rows, THREADS); }

/* The reply is [rows, blocks * share]. */
DEVICE void TYPED(reply)(const mailbox *box, keeping h, int block) {
    ALWAYS_UNROLLED for (int first = 0; first < h.rows * h.share; first += THREADS) {
        int at = first + THREAD, place = (at / h.share * h.blocks + block) * h.share + at % h.share;
        if (at < h.rows * h.share)
            TYPED(send)(box->replies, place, TYPED(kept_sum)(h, at), box->tag);
    }
}

/* A helper's part in one product. It is false if the helper is dismissed instead. */
DEVICE bool TYPED(help)(mailbox *box, keeping h, int block) {
    for (unsigned kind = MORE_ROWS; kind == MORE_ROWS;) {
        box->tag += REQUEST_KINDS;
        int count = TYPED(request_size)(h);
        NEVER_UNROLLED for (int first = THREAD; first < count; first += WORDS_AT_ONCE * THREADS) {
            TYPED(halves) got[WORDS_AT_ONCE] = {{0}};
            kind = TYPED(receive)(box->requests, first, count, box->tag, got);
            ALWAYS_UNROLLED for (int n = 0; n < WORDS_AT_ONCE; n++) {
                int at = first + n * THREADS;
                if (n * THREADS < count && at < h.k * h.rows)
                    TYPED(kept_rows)(h)[at] = got[n].number;
            }
        }
        if (kind == DISMISSAL) return false;
        TYPED(multiply_kept)(h);
        TYPED(reply)(box, h, block);
    }
    return true;
}

/* ---- The product */

/* Brings the rows of a from `top` on to shared memory, and to the helpers if there is a mailbox. */
DEVICE void TYPED(offer_rows)(const product *w, keeping h, int64_t top, const mailbox *box) {
    int count = box ? TYPED(request_size)(h) : h.k * h.rows;
    NEVER_UNROLLED for (int first = THREAD; first < count; first += WORDS_AT_ONCE * THREADS) {
        REAL loaded[WORDS_AT_ONCE];
        ALWAYS_UNROLLED for (int n = 0; n < WORDS_AT_ONCE; n++) {
            unsigned at = (unsigned)(first + n * THREADS), rows = (unsigned)h.rows;
            bool is_real =
                n * THREADS < count && at < (unsigned)h.k * rows && top + at % rows < w->m;
            loaded[n] = is_real ? *TYPED(entry)(w, &w->a, 0, top + at % rows, at / rows) : 0;
        }
        ALWAYS_UNROLLED for (int n = 0; n < WORDS_AT_ONCE; n++) {
            int at = first + n * THREADS;
            if (n * THREADS >= count || at >= count) continue;
            if (box) TYPED(send)
            (box->requests, at, loaded[n],
             box->tag + (top + h.rows < w->m ? MORE_ROWS : LAST_ROWS));
            if (at < h.k * h.rows) TYPED(kept_rows)(h)[at] = loaded[n];
        }
    }
}

/* Stores the sums of the block's own columns, or with a mailbox those of all the blocks. */
DEVICE void TYPED(finish_rows)(const product *w, keeping h, int64_t top, int block,
                               const mailbox *box) {
    unsigned width = (unsigned)(box ? h.blocks * h.share : h.share);
    int count = h.rows * (int)width;
    int64_t edge = (int64_t)block * h.share;
    NEVER_UNROLLED for (int first = THREAD; first < count; first += WORDS_AT_ONCE * THREADS) {
        REAL addends[WORDS_AT_ONCE] = {0};
        TYPED(halves) sums[WORDS_AT_ONCE] = {{0}};
        ALWAYS_UNROLLED for (int n = 0; n < WORDS_AT_ONCE; n++) {
            unsigned at = (unsigned)(first + n * THREADS);
            if (n * THREADS >= count || at >= (unsigned)count) continue;
            addends[n] = TYPED(addend_at)(w, 0, top + at / width, edge + at % width);
            if (!box) sums[n].number = TYPED(kept_sum)(h, (int)at);
        }
        if (box) TYPED(receive)(box->replies, first, count, box->tag, sums);
        ALWAYS_UNROLLED for (int n = 0; n < WORDS_AT_ONCE; n++) {
            unsigned at = (unsigned)(first + n * THREADS);
            int64_t i = top + at / width, j = edge + at % width;
            if (n * THREADS < count && at < (unsigned)count && i < w->m && j < w->n)
                *TYPED(entry)(w, &w->c, 0, i, j) = sums[n].number + addends[n];
        }
    }
}

/* Without a mailbox, each block of the team calls this. With one, only the first does, and it asks
   its helpers even if there are no rows, since they expect the products in their order. */
DEVICE void TYPED(kept_product)(const product *w, keeping h, int block, mailbox *box) {
    NEVER_UNROLLED for (int64_t top = 0; top < w->m || (box && !top); top += h.rows) {
        if (box) box->tag += REQUEST_KINDS;
        TYPED(offer_rows)(w, h, top, box);
        TYPED(multiply_kept)(h);
        if (box) TYPED(reply)(box, h, 0);
        TYPED(finish_rows)(w, h, top, block, box);
        block_barrier();
    }
}
