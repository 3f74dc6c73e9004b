/* Conversion and dropout, a thread to a pack. */
#include "kernels/cuda/dropout.cuh"

template <typename Out>
static DEVICE void write_out(const Tensor &out, Place at, float (&values)[PACK], WriteMode mode) {
    if (mode == ACCUMULATE) {
        Pack<Out> before = load<Out>(out, at.row, at.col);
        FOR_EACH (i, PACK) values[i] += before[i];
    }
    store<Out>(out, at.row, at.col, values);
}

template <typename Out, typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    convert_kernel(Tensor out, Tensor x, float scale, WriteMode mode) {
    Place at = place_in(x);
    Pack<T> pack = load<T>(x, at.row, at.col);
    float values[PACK];
    FOR_EACH (i, PACK) values[i] = pack[i] * scale;
    write_out<Out>(out, at, values, mode);
}

void cuda_convert(Device *dev, Tensor out, Tensor x, float scale, WriteMode mode) {
    bool narrow = x.dtype == DTYPE_BF16;
    auto kernel = out.dtype == DTYPE_BF16
                      ? (narrow ? convert_kernel<Bf16, Bf16> : convert_kernel<Bf16, float>)
                      : (narrow ? convert_kernel<float, Bf16> : convert_kernel<float, float>);
    launch(dev, kernel, grid_of_packs(x), out, x, scale, mode);
}

template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    dropout_kernel(PackDropout dropout, Tensor out, Tensor x, WriteMode mode) {
    Place at = place_in(x);
    if (at.row >= x.rows) return;
    Pack<T> pack = load<T>(x, at.row, at.col);
    float values[PACK];
    FOR_EACH (i, PACK) values[i] = pack[i];
    dropout.apply(values, at);
    write_out<T>(out, at, values, mode);
}

void cuda_dropout(Device *dev, const Dropout *op, Tensor out, Tensor x, WriteMode mode) {
    launch(dev, FOR_DTYPE(x.dtype, dropout_kernel), grid_of_packs(x), PackDropout(*op), out, x,
           mode);
}
