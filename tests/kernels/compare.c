#include "tests/kernels/compare.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "kernels/reference/reference.h"

/* One element may be this many times the RMS tolerance off: 8 sigma does not happen by chance. */
enum { ELEMENT_FACTOR = 8 };

Tolerance fp32_tolerance(int64_t terms, double typical) {
    double relative = (16 + 2 * sqrt((double)terms)) * FP32_ROUNDOFF;
    return (Tolerance){relative, relative * typical};
}

static double finite_rms(Tensor t) {
    double squares = 0;
    for (int64_t row = 0; row < t.rows; row++)
        for (int64_t col = 0; col < t.cols; col++)
            if (isfinite(get(t, row, col))) squares += get(t, row, col) * get(t, row, col);
    return sqrt(squares / (double)max_i64(tensor_count(t), 1));
}

static double allowed_error(Tolerance tolerance, double size) {
    return fmax(tolerance.relative * size, tolerance.absolute);
}

static bool are_bf16_neighbours(double a, double b) {
    int gap = bf16_from_float((float)a) - bf16_from_float((float)b);
    return isfinite(a) && isfinite(b) && (gap == 1 || gap == -1);
}

static double error_of(double got, double want) {
    if (got == want || (isnan(got) && isnan(want))) return 0;
    return isfinite(got) && isfinite(want) ? fabs(got - want) : INFINITY;
}

typedef struct {
    double squares, worst_share;
    int64_t flips, wrong, worst_row, worst_col;
} Errors;

static Errors measure(Tensor got, Tensor want, Tolerance tolerance, double rms) {
    /* A tolerance of a bf16 roundoff or more already has room for flips. */
    bool forgive_flips =
        got.dtype == DTYPE_BF16 && tolerance.relative > 0 && tolerance.relative < BF16_ROUNDOFF;
    Errors errors = {0};
    for (int64_t row = 0; row < got.rows; row++) {
        double row_size = fmax(rms, finite_rms(tensor_rows(want, row, 1)));
        for (int64_t col = 0; col < got.cols; col++) {
            double value = get(got, row, col), expected = get(want, row, col);
            double error = error_of(value, expected);
            if (error == 0) continue;
            if (forgive_flips && are_bf16_neighbours(value, expected)) {
                errors.flips += error > allowed_error(tolerance, rms);
                continue;
            }
            double size = isfinite(expected) ? fmax(row_size, fabs(expected)) : row_size;
            double share = error / (ELEMENT_FACTOR * allowed_error(tolerance, size));
            errors.squares += error * error;
            errors.wrong += share > 1;
            if (share <= errors.worst_share) continue;
            errors.worst_share = share;
            errors.worst_row = row;
            errors.worst_col = col;
        }
    }
    return errors;
}

Verdict compare_tensors(Tensor got, Tensor want, Tolerance tolerance) {
    assert(got.rows == want.rows && got.cols == want.cols);
    int64_t count = tensor_count(got);
    double rms = finite_rms(want), allowed = allowed_error(tolerance, rms);
    Errors errors = measure(got, want, tolerance, rms);
    double error = sqrt(errors.squares / (double)max_i64(count, 1));

    Verdict verdict = {.used = fmax(errors.worst_share, error == 0 ? 0 : error / allowed)};
    int64_t row = errors.worst_row, col = errors.worst_col;
    if (errors.wrong)
        snprintf(verdict.problem, sizeof verdict.problem,
                 "%" PRId64 " of %" PRId64 " values are wrong; [%" PRId64 ", %" PRId64
                 "] is %.9g, not %.9g (relative L2 error %.2e)",
                 errors.wrong, count, row, col, get(got, row, col), get(want, row, col),
                 error / rms);
    else if (error > allowed)
        snprintf(verdict.problem, sizeof verdict.problem, "relative L2 error %.2e, allowed %.2e",
                 error / rms, allowed / rms);
    else if (errors.flips > 2 + count / 32)
        snprintf(verdict.problem, sizeof verdict.problem,
                 "%" PRId64 " of %" PRId64 " values are one bf16 step off: rounded twice?",
                 errors.flips, count);
    return verdict;
}
