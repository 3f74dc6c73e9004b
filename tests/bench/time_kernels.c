/* Times each kernel at the shapes that a model gives it. torch_kernels.py prints the same lines for
 * PyTorch. A rate counts the least work that the operation needs, whatever a kernel really does. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/log.h"
#include "base/threads.h"
#include "tests/bench/timer.h"

static const char usage[] =
    "usage: time_kernels DEVICE CONFIG.json ROWS LENGTH [bfloat16|float32 [NAME_PATTERN]]\n"
    "DEVICE is cpu, cpu:ISA, cuda, cuda:own or cuda:vendor\n";

typedef struct {
    DType dtype;
    int rows, length;
    int64_t tokens, width, mlp_width, vocab;
    int heads, kv_heads, head_dim;
} Sizes;

static Work passes(double count, Tensor t) {
    return (Work){.bytes = count * (double)tensor_bytes(t)};
}

static Tensor activations(Timer *timer, const Sizes *s, int64_t cols) {
    return timer_random(timer, s->dtype, s->tokens, cols);
}

/* step * i modulo the limit, for each i */
static Tensor counting(Timer *timer, int64_t count, int64_t step, int64_t limit) {
    int32_t *values = NEW_ARRAY(int32_t, count);
    for (int64_t i = 0; i < count; i++) values[i] = (int32_t)(i * step % limit);
    Tensor tensor = timer_indices(timer, values, count);
    free(values);
    return tensor;
}

static Tensor sorted_token_ids(Timer *timer, const Sizes *s) {
    int32_t *ids = NEW_ARRAY(int32_t, s->tokens);
    for (int64_t i = 0; i < s->tokens; i++) ids[i] = (int32_t)(i * s->vocab / s->tokens);
    Tensor tensor = timer_indices(timer, ids, s->tokens);
    free(ids);
    return tensor;
}

static void time_product(Timer *timer, const char *layer, const char *pass, Matmul op) {
    char name[64];
    snprintf(name, sizeof name, "matmul_%s_%s", layer, pass);
    if (!timer_wants(timer, name)) return;
    double depth = (double)(op.layout == MATMUL_TN ? op.a.rows : op.a.cols);
    Work work = {.flops = 2 * (double)tensor_count(op.out) * depth};
    matmul_tune(timer->dev, &op, timer_arena(timer, matmul_tune_bytes(&op)));
    TIME(timer, name, work, matmul(timer->dev, &op));
}

static void time_linear(Timer *timer, const Sizes *s, const char *layer, int64_t inputs,
                        int64_t outputs) {
    Tensor x = activations(timer, s, inputs), dx = activations(timer, s, inputs);
    Tensor out = activations(timer, s, outputs), dout = activations(timer, s, outputs);
    Tensor weight = timer_random(timer, s->dtype, outputs, inputs);
    Tensor dweight = timer_zeros(timer, DTYPE_F32, outputs, inputs);
    time_product(timer, layer, "forward", (Matmul){MATMUL_NT, out, .a = x, .b = weight});
    time_product(timer, layer, "dx", (Matmul){MATMUL_NN, dx, .a = dout, .b = weight});
    time_product(timer, layer, "dweight", (Matmul){MATMUL_TN, dweight, dout, x, .addend = dweight});
    timer_release(timer);
}

static void time_products(Timer *timer, const Sizes *s) {
    time_linear(timer, s, "qkv", s->width, (int64_t)(s->heads + 2 * s->kv_heads) * s->head_dim);
    time_linear(timer, s, "out", (int64_t)s->heads * s->head_dim, s->width);
    time_linear(timer, s, "gate_up", s->width, 2 * s->mlp_width);
    time_linear(timer, s, "down", s->mlp_width, s->width);
    time_linear(timer, s, "head", s->width, s->vocab);
}

static void time_attention(Timer *timer, const Sizes *s) {
    int64_t q_cols = (int64_t)s->heads * s->head_dim, kv_cols = (int64_t)s->kv_heads * s->head_dim;
    Tensor qkv = activations(timer, s, q_cols + 2 * kv_cols),
           dqkv = activations(timer, s, qkv.cols);
    Tensor offsets = counting(timer, s->rows + 1, s->length, INT32_MAX);
    Attention op = {
        .heads = s->heads,
        .kv_heads = s->kv_heads,
        .head_dim = s->head_dim,
        .scale = 1 / sqrtf((float)s->head_dim),
        .causal = true,
        .q_offsets = offsets,
        .k_offsets = offsets,
        .max_q_length = s->length,
        .max_k_length = s->length,
        .q = tensor_cols(qkv, 0, q_cols),
        .k = tensor_cols(qkv, q_cols, kv_cols),
        .v = tensor_cols(qkv, q_cols + kv_cols, kv_cols),
        .out = activations(timer, s, q_cols),
        .lse = timer_zeros(timer, DTYPE_F32, s->heads, s->tokens),
    };
    AttentionGrad grad = {
        .dq = tensor_cols(dqkv, 0, q_cols),
        .dk = tensor_cols(dqkv, q_cols, kv_cols),
        .dv = tensor_cols(dqkv, q_cols + kv_cols, kv_cols),
        .dout = activations(timer, s, q_cols),
        .delta = timer_zeros(timer, DTYPE_F32, s->heads, s->tokens),
    };
    /* Two products forward and five backward, each over the causal half. */
    double product = (double)tensor_count(op.q) * s->length;
    if (timer_wants(timer, "attention_backward")) attention(timer->dev, &op); /* It needs lse. */
    TIME(timer, "attention", (Work){.flops = 2 * product}, attention(timer->dev, &op));
    TIME(timer, "attention_backward", (Work){.flops = 5 * product},
         attention_backward(timer->dev, &op, &grad));
}

static void time_rmsnorm(Timer *timer, const Sizes *s) {
    Tensor x = activations(timer, s, s->width), branch = activations(timer, s, s->width);
    Tensor out = activations(timer, s, s->width), sum = activations(timer, s, s->width);
    Tensor weight = timer_random(timer, s->dtype, 1, s->width);
    Tensor rstd = timer_zeros(timer, DTYPE_F32, 1, s->tokens);
    RmsNorm op = {out, rstd, sum, x, branch, weight, 1e-5F};
    RmsNormGrad grad = {out,   timer_zeros(timer, DTYPE_F32, 1, s->width), x, branch, sum, rstd,
                        weight};
    TIME(timer, "rmsnorm", passes(4, x), rmsnorm(timer->dev, &op));
    TIME(timer, "rmsnorm_backward", passes(4, x), rmsnorm_backward(timer->dev, &grad));
}

static void time_layernorm(Timer *timer, const Sizes *s) {
    Tensor x = activations(timer, s, s->width), branch = activations(timer, s, s->width);
    Tensor out = activations(timer, s, s->width), sum = activations(timer, s, s->width);
    Tensor weight = timer_random(timer, s->dtype, 1, s->width);
    Tensor stats = timer_zeros(timer, DTYPE_F32, s->tokens, NORM_STATS);
    LayerNorm op = {out, stats, sum, x, branch, weight, weight, .eps = 1e-5F};
    LayerNormGrad grad = {out, timer_zeros(timer, DTYPE_F32, 1, s->width),
                          timer_zeros(timer, DTYPE_F32, 1, s->width), x, branch};
    TIME(timer, "layernorm", passes(4, x), layernorm(timer->dev, &op));
    TIME(timer, "layernorm_backward", passes(4, x), layernorm_backward(timer->dev, &op, &grad));
}

static void time_rope(Timer *timer, const Sizes *s) {
    Tensor x = activations(timer, s, (int64_t)(s->heads + s->kv_heads) * s->head_dim), none = {0};
    Rope op = {s->heads, s->kv_heads, s->head_dim, counting(timer, s->tokens, 1, s->length),
               .angles = timer_zeros(timer, DTYPE_F32, s->length, s->head_dim)};
    /* True rotations, or values turned in place again and again would leave the normal range. */
    float *angles = NEW_ARRAY(float, tensor_count(op.angles));
    for (int64_t i = 0; i < tensor_count(op.angles); i++)
        angles[i] = i % s->head_dim < s->head_dim / 2 ? 0.6F : 0.8F;
    device_copy(timer->dev, STREAM_COMPUTE, op.angles.data, angles, tensor_bytes(op.angles));
    free(angles);
    TIME(timer, "rope", passes(2, x), rope(timer->dev, &op, x, x));
    TIME(timer, "rope_backward", passes(2, x), rope_backward(timer->dev, &op, x, none, none, none));
}

static void time_swiglu(Timer *timer, const Sizes *s) {
    Tensor gate_up = activations(timer, s, 2 * s->mlp_width);
    Tensor dgate_up = activations(timer, s, gate_up.cols),
           out = activations(timer, s, s->mlp_width);
    TIME(timer, "swiglu", passes(3, out), swiglu(timer->dev, out, gate_up));
    TIME(timer, "swiglu_backward", passes(5, out),
         swiglu_backward(timer->dev, dgate_up, out, gate_up));
}

static void time_elementwise(Timer *timer, const Sizes *s) {
    Tensor x = activations(timer, s, s->mlp_width), out = activations(timer, s, s->mlp_width);
    Tensor dout = activations(timer, s, s->mlp_width);
    Tensor wide = timer_zeros(timer, DTYPE_F32, x.rows, x.cols);
    Activation gelu = {.kind = ACTIVATION_GELU};
    Dropout tenth = {0.1F, .keys = timer_zeros(timer, DTYPE_U64, 1, s->tokens)};
    TIME(timer, "gelu", passes(2, x), activate(timer->dev, &gelu, out, x));
    TIME(timer, "gelu_backward", passes(3, x), activate_backward(timer->dev, &gelu, out, dout, x));
    TIME(timer, "dropout", passes(2, x), dropout(timer->dev, &tenth, out, x, OVERWRITE));
    Work both = {.bytes = (double)(tensor_bytes(x) + tensor_bytes(wide))};
    TIME(timer, "convert", both, convert(timer->dev, wide, x, 1, OVERWRITE));
}

/* Any bytes are codes, and these scales are finite. */
static void time_nf4(Timer *timer, const Sizes *s) {
    Nf4 w = {NULL, 2 * s->mlp_width, s->width, .double_quant = true};
    w.data = timer_random(timer, DTYPE_F32, 1, (int64_t)(nf4_bytes(w) / sizeof(float))).data;
    Tensor out = timer_zeros(timer, s->dtype, w.rows, w.cols);
    Work work = {.bytes = (double)(nf4_bytes(w) + tensor_bytes(out))};
    TIME(timer, "nf4_dequantize", work, nf4_dequantize(timer->dev, out, w, 0));
}

static void time_loss(Timer *timer, const Sizes *s) {
    Tensor logits = activations(timer, s, s->vocab);
    Tensor targets = sorted_token_ids(timer, s);
    Tensor scores = timer_zeros(timer, DTYPE_F32, s->tokens, SCORE_COUNT);
    TIME(timer, "cross_entropy", passes(2, logits),
         cross_entropy(timer->dev, scores, logits, targets, 1));
}

static void time_embedding(Timer *timer, const Sizes *s) {
    Tensor table = timer_random(timer, s->dtype, s->vocab, s->width);
    Tensor dtable = timer_zeros(timer, DTYPE_F32, s->vocab, s->width);
    Tensor x = activations(timer, s, s->width);
    Tensor index = sorted_token_ids(timer, s);
    double floats = 2.0 * sizeof(float) / (double)dtype_size(s->dtype);
    TIME(timer, "embedding", passes(2, x), gather_rows(timer->dev, x, table, index));
    TIME(timer, "embedding_backward", passes(1 + floats, x),
         scatter_add_rows(timer->dev, dtable, x, index));
}

/* On as many weights as one block's MLP has. */
static void time_optimizer(Timer *timer, const Sizes *s) {
    const AdamSettings settings = {1e-5, 0.9, 0.999, 1e-8, 0.01, 1};
    int64_t count = 3 * s->mlp_width * s->width;
    AdamState *state = timer_zeros(timer, DTYPE_U64, 1, sizeof *state / sizeof(uint64_t)).data;
    AdamTensors tensors = {
        .weight = timer_random(timer, s->dtype, 1, count),
        .grad = timer_random(timer, DTYPE_F32, 1, count),
        .m = timer_zeros(timer, DTYPE_F32, 1, count),
        .v = timer_zeros(timer, DTYPE_F32, 1, count),
    };
    if (s->dtype == DTYPE_BF16) tensors.remainder = timer_zeros(timer, DTYPE_I16, 1, count);
    TIME(timer, "sum_squares", passes(1, tensors.grad),
         sum_squares(timer->dev, &state->grad_squares, tensors.grad));
    adamw_prepare(timer->dev, state, &settings);
    TIME(timer, "adamw", passes(8, tensors.grad), adamw(timer->dev, &tensors, state, &settings));

    tensors.grad = timer_random(timer, DTYPE_F32, 1, count);
    tensors.m = timer_zeros(timer, DTYPE_U8, 1, count);
    tensors.v = timer_zeros(timer, DTYPE_U8, 1, count);
    tensors.m_scales = timer_zeros(timer, DTYPE_F32, 1, moment_blocks(count));
    tensors.v_scales = timer_zeros(timer, DTYPE_F32, 1, moment_blocks(count));
    TIME(timer, "adamw_8bit", passes(5, tensors.grad),
         adamw(timer->dev, &tensors, state, &settings));
}

static bool parse_device(const char *text, DeviceOptions *options, Error *err) {
    *options = (DeviceOptions){.kind = DEVICE_CUDA, .threads = threads_allowed()};
    if (strcmp(text, "cuda:own") == 0) options->source = KERNELS_OWN;
    if (strcmp(text, "cuda:vendor") == 0) options->source = KERNELS_VENDOR;
    if (options->source != KERNELS_AUTO || strcmp(text, "cuda") == 0) return true;
    options->kind = DEVICE_CPU;
    if (strncmp(text, "cpu:", 4) == 0) options->isa = text + 4;
    return options->isa || strcmp(text, "cpu") == 0 || refuse(err, "unknown device %s", text);
}

static bool read_model_sizes(const char *path, Sizes *s, Error *err) {
    Json *config = json_read_object(path, err);
    if (!config) return false;
    s->width = json_get_int(config, "hidden_size", 0);
    s->mlp_width = json_get_int(config, "intermediate_size", 0);
    s->vocab = json_get_int(config, "vocab_size", 0);
    s->heads = (int)json_get_int(config, "num_attention_heads", 0);
    s->kv_heads = (int)json_get_int(config, "num_key_value_heads", s->heads);
    s->head_dim = (int)json_get_int(config, "head_dim", s->width / max_i64(s->heads, 1));
    json_object_put(config);
    if (s->width > 0 && s->mlp_width > 0 && s->vocab > 0 && s->heads > 0) return true;
    return refuse(err,
                  "%s: needs hidden_size, intermediate_size, vocab_size and "
                  "num_attention_heads",
                  path);
}

static bool parse_sizes(int argc, char **argv, Sizes *s, Error *err) {
    const char *dtype = argc > 5 ? argv[5] : "bfloat16";
    s->dtype = strcmp(dtype, "float32") == 0 ? DTYPE_F32 : DTYPE_BF16;
    s->rows = (int)strtol(argv[3], NULL, 10);
    s->length = (int)strtol(argv[4], NULL, 10);
    s->tokens = (int64_t)s->rows * s->length;
    if (strcmp(dtype, dtype_name(s->dtype)) != 0) return refuse(err, "unknown dtype %s", dtype);
    if (s->rows < 1 || s->length < 1) return refuse(err, "ROWS and LENGTH must be at least 1");
    return read_model_sizes(argv[2], s, err);
}

int main(int argc, char **argv) {
    static void (*const subjects[])(Timer *, const Sizes *) = {
        time_products,    time_attention, time_rmsnorm, time_layernorm, time_rope,     time_swiglu,
        time_elementwise, time_nf4,       time_loss,    time_embedding, time_optimizer};
    Error err = {EXIT_BAD_INPUT, "wrong number of arguments"};
    DeviceOptions options;
    Sizes sizes;
    if (argc < 5 || argc > 7 || !parse_device(argv[1], &options, &err) ||
        !parse_sizes(argc, argv, &sizes, &err)) {
        fprintf(stderr, "time_kernels: %s\n%s", err.message, usage);
        return EXIT_BAD_INPUT;
    }
    Timer timer = {device_open(&options, &err), .pattern = argc > 6 ? argv[6] : "*"};
    if (!timer.dev) fatal("%s", err.message);
    log_result("%s, %s, %d x %d tokens", device_info(timer.dev)->name, dtype_name(sizes.dtype),
               sizes.rows, sizes.length);
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        subjects[i](&timer, &sizes);
        timer_release(&timer);
    }
    char *choices = matmul_choices(timer.dev);
    if (choices[0]) log_result("products chosen:\n%s", choices);
    free(choices);
    free(timer.arenas.items);
    device_close(timer.dev);
    return EXIT_DONE;
}
