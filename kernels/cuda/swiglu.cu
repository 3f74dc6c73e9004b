/* SwiGLU, a thread to a pack. */
#include "kernels/cuda/pack.cuh"

static DEVICE float sigmoid(float x) {
    return __fdividef(1.0f, 1.0f + __expf(-x));
}

template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    swiglu_kernel(Tensor out, Tensor gates, Tensor ups) {
    auto [row, col] = place_in(out);
    Pack<T> gate = load<T>(gates, row, col), up = load<T>(ups, row, col);
    float result[PACK];
    FOR_EACH (i, PACK) result[i] = gate[i] * sigmoid(gate[i]) * up[i];
    store<T>(out, row, col, result);
}

template <typename T>
static __global__ void __launch_bounds__(PACK_THREADS)
    swiglu_backward_kernel(Tensor dgates, Tensor dups, Tensor douts, Tensor gates, Tensor ups) {
    auto [row, col] = place_in(douts);
    Pack<T> gate = load<T>(gates, row, col), up = load<T>(ups, row, col);
    Pack<T> dout = load<T>(douts, row, col);
    float dgate[PACK], dup[PACK];
    FOR_EACH (i, PACK) {
        float open = sigmoid(gate[i]);
        dgate[i] = dout[i] * up[i] * open * (1.0f + gate[i] * (1.0f - open));
        dup[i] = dout[i] * gate[i] * open;
    }
    store<T>(dgates, row, col, dgate);
    store<T>(dups, row, col, dup);
}

static Tensor gates_of(Tensor gate_up) {
    return tensor_cols(gate_up, 0, gate_up.cols / 2);
}

static Tensor ups_of(Tensor gate_up) {
    return tensor_cols(gate_up, gate_up.cols / 2, gate_up.cols / 2);
}

void cuda_swiglu(Device *dev, Tensor out, Tensor gate_up) {
    launch(dev, FOR_DTYPE(out.dtype, swiglu_kernel), grid_of_packs(out), out, gates_of(gate_up),
           ups_of(gate_up));
}

void cuda_swiglu_backward(Device *dev, Tensor dgate_up, Tensor dout, Tensor gate_up) {
    launch(dev, FOR_DTYPE(dout.dtype, swiglu_backward_kernel), grid_of_packs(dout),
           gates_of(dgate_up), ups_of(dgate_up), dout, gates_of(gate_up), ups_of(gate_up));
}
