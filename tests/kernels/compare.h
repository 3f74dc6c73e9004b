/* How far a kernel's result may be from the reference's.
 *
 * Tolerances count unit roundoffs: 2^-24 for fp32, 2^-8 for bf16. Rounding errors of a sum of n
 * terms add like a random walk, so fp32 arithmetic gets 2 sqrt(n) roundoffs, plus 16 for the few
 * operations around the sum, of which exp and rsqrt may be the GPU's approximate ones.
 *
 * A bf16 result gets no more than that. A kernel that computes in fp32 and rounds once gives the
 * reference's bits, except for the rare value so near a tie that it falls to the neighbouring bf16.
 * A few such flips are forgiven. Truncating or rounding twice flips a quarter of all values or
 * more, and fails. */
#pragma once

#include "base/tensor.h"

#define FP32_ROUNDOFF 0x1p-24
#define BF16_ROUNDOFF 0x1p-8

/* The RMS error may be `relative` times the RMS of the expected tensor, or `absolute` if that is
 * more: a sum that cancels, or a gradient that is truly zero, keeps the error of its terms. */
typedef struct {
    double relative, absolute;
} Tolerance;

#define EXACTLY ((Tolerance){0, 0})

/* For a sum of `terms` terms that is of size `typical` when nothing cancels. */
Tolerance fp32_tolerance(int64_t terms, double typical);

typedef struct {
    double used;       /* the share of the tolerance; above 1 fails */
    char problem[200]; /* empty for a pass */
} Verdict;

/* Judges the whole tensor by its L2 error, and each element too, so that one wrong value cannot
 * hide among a million. Infinities and NaNs must be just where they are expected. */
Verdict compare_tensors(Tensor got, Tensor want, Tolerance tolerance);
