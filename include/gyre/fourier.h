/* Fourier transforms of real signals of f32 or f64, with gradients to any order. A spectrum is a
   pair of tensors, its real and its imaginary part. The values are those of NumPy.

   Any length of 1 or more takes time in n log n. Powers of two are the fastest, and a length with a
   prime factor above 128 takes several times as long. A length that is known only at run time is as
   slow, and cannot be exported because its memory has no bound. Other run-time sizes, including the
   axis that `gy_frames` cuts, cost nothing extra. */
#ifndef GYRE_FOURIER_H
#define GYRE_FOURIER_H

#include "gyre/trace.h"

/* The tuple (real, imaginary) of the sums of x[t] exp(-2 pi i k t / n), where n is the size of the
   axis. Both have the n / 2 + 1 frequencies k = 0, 1, ... in its place. */
GY_API gy_value gy_rfft(gy_value x, int64_t axis);

/* The inverse: the n samples that have this spectrum. The parts must have one shape. Their m
   frequencies are cut or padded with zeros to n / 2 + 1, and an n of GY_ANY means 2 (m - 1). The
   imaginary parts at k = 0 and k = n / 2 are ignored. */
GY_API gy_value gy_irfft(gy_value real, gy_value imaginary, int64_t n, int64_t axis);

/* Cuts an axis of n entries, of any type, into frames of `length` that start `step` apart. The axis
   becomes two, [frames, length]. There are (n - length) / step + 1 frames, or none if n is less
   than `length`. Entries after the last whole frame are left out. */
GY_API gy_value gy_frames(gy_value x, int64_t length, int64_t step, int64_t axis);

#endif
