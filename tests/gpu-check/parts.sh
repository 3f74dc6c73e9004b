# shellcheck shell=bash
# The parts of the check, in order. Each is `part NAME SECONDS COMMAND...`, where the seconds are
# the share of the time that is kept for it. Commands start in the unpacked contents.

# prepare_workload MODEL LAYERS ROWS LENGTH STEPS   Writes model/config.json and rows.jsonl.
prepare_workload() {
    mkdir model
    sed "s/\(\"num_hidden_layers\": \)[0-9]*/\1$2/" "models/$1.json" >model/config.json
    awk -v rows=$(($3 * $5)) -v length_="$4" '/"vocab_size"/ {
        for (row = 0; row < rows; row++) {
            printf "{\"input_ids\": ["
            for (i = 0; i < length_; i++) printf "%s%d", i ? ", " : "", int(rand() * $2)
            print "]}"
        }
    }' model/config.json >rows.jsonl
}

test_parts() {
    local program seconds
    for program in bin/test_*; do
        case $program in
        */test_parity) continue ;;
        */test_matmul | */test_attention) seconds=28 ;;
        *) seconds=10 ;;
        esac
        our_part "${program#bin/}" "$seconds" "$program"
    done
    # Each case starts the program, and so CUDA: one family takes them all, and the rest take one.
    our_part test_parity 25 bin/test_parity '*/qwen3'
    our_part test_parity_families 20 bin/test_parity 'gradients/*'
}

# kernel_parts ROWS LENGTH
kernel_parts() {
    our_part kernels_own 20 bin/time_kernels cuda:own model/config.json "$1" "$2"
    our_part kernels_vendor 15 bin/time_kernels cuda:vendor model/config.json "$1" "$2" bfloat16 \
        'matmul*'
    torch_part kernels_pytorch 20 torch_kernels.py model/config.json "$1" "$2"
}

# train_part NAME SECONDS ROWS LENGTH STEPS [FLAG...]
train_part() {
    our_part "$1" "$2" bin/finetune train --device cuda --model_name_or_path model \
        --random_weights --train_file rows.jsonl --max_steps "$5" \
        --per_device_train_batch_size "$3" --max_seq_length "$4" --logging_steps 1 \
        --save_strategy no --no-save_final_model --output_dir "trained/$1" "${@:6}"
}

# step_parts ROWS LENGTH STEPS
step_parts() {
    train_part steps_finetune 25 "$@"
    train_part steps_stage3_offload 30 "$@" --zero_stage 3 --offload
    train_part steps_qlora 20 "$@" --use_peft --load_in_4bit --use_bnb_nested_quant \
        --lora_target_modules all-linear
    torch_part steps_pytorch_mixed 15 torch_steps.py model/config.json rows.jsonl "$1" mixed
    torch_part steps_pytorch_bf16 15 torch_steps.py model/config.json rows.jsonl "$1" bf16
    torch_part steps_pytorch_compiled 40 torch_steps.py model/config.json rows.jsonl "$1" compiled
}

# Last, because these share all the time that the others leave.
sanitizer_parts() {
    local program
    for program in bin/test_*; do
        sanitizer_part memcheck "$program" 1
    done
    for program in bin/test_{matmul,attention,norm,layernorm,activations,elementwise,rows,adamw}; do
        sanitizer_part racecheck "$program" 1
    done
}

# all_parts ROWS LENGTH STEPS
all_parts() {
    facts_part 5
    test_parts
    kernel_parts "$1" "$2"
    step_parts "$1" "$2" "$3"
    sanitizer_parts
}
