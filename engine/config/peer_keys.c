/* Keys that people bring along from other trainers. One that cannot change the result here is
 * accepted with a note. One that would is refused, unless its value asks for what we do anyway. */
#include <string.h>

#include "engine/config/options.h"

#define HARMLESS(key) key, NULL, NULL

const PeerKey peer_keys[] = {
    {HARMLESS("attn_implementation")},
    {HARMLESS("auto_find_batch_size")},
    {HARMLESS("bf16_full_eval")},
    {HARMLESS("dataloader_persistent_workers")},
    {HARMLESS("dataloader_pin_memory")},
    {HARMLESS("dataloader_prefetch_factor")},
    {HARMLESS("dataset_num_proc")},
    {HARMLESS("ddp_backend")},
    {HARMLESS("ddp_bucket_cap_mb")},
    {HARMLESS("ddp_find_unused_parameters")},
    {HARMLESS("deterministic")},
    {HARMLESS("disable_tqdm")},
    {HARMLESS("episode_sampling_rate")},
    {HARMLESS("eval_accumulation_steps")},
    {HARMLESS("eval_packing")},
    {HARMLESS("experiment_name")},
    {HARMLESS("full_determinism")},
    {HARMLESS("gradient_checkpointing_kwargs")},
    {HARMLESS("include_num_input_tokens_seen")},
    {HARMLESS("local_rank")},
    {HARMLESS("log_level")},
    {HARMLESS("log_on_each_node")},
    {HARMLESS("logging_dir")},
    {HARMLESS("low_cpu_mem_usage")},
    {HARMLESS("num_shards_per_epoch")},
    {HARMLESS("overwrite_cache")},
    {HARMLESS("pad_to_max_length")},
    {HARMLESS("pad_to_multiple_of")},
    {HARMLESS("padding_free")},
    {HARMLESS("per_device_eval_batch_size")},
    {HARMLESS("prediction_loss_only")},
    {HARMLESS("preprocessing_num_workers")},
    {HARMLESS("remove_unused_columns")},
    {HARMLESS("report_to")},
    {HARMLESS("run_name")},
    {HARMLESS("shard_size")},
    {HARMLESS("skip_memory_metrics")},
    {HARMLESS("tf32")},
    {HARMLESS("torch_compile")},
    {HARMLESS("trust_remote_code")},
    {HARMLESS("use_cache")},
    {HARMLESS("use_fast_tokenizer")},
    {HARMLESS("use_liger_kernel")},
    {HARMLESS("use_wandb")},
    {HARMLESS("video_backend")},
    {HARMLESS("wandb_project")},

    {"average_tokens_across_devices", "true", "the loss is always one mean over the whole step"},
    {"bnb_4bit_quant_type", "nf4", "4-bit weights are NF4"},
    {"dataloader_drop_last", "false", "an epoch's short last step is always trained"},
    {"deepspeed", "false", "use zero_stage and offload"},
    {"do_predict", "false", "use `finetune generate`"},
    {"extra_augmentation_config", "None", "masks are not augmented"},
    {"fp16", "false", "use bf16"},
    {"fsdp", "false|", "use zero_stage and hybrid_shard"},
    {"group_by_length", "false", "padding is never computed, so there is nothing to gain"},
    {"label_smoothing_factor", "0|0.0", "labels are not smoothed"},
    {"load_best_model_at_end", "false", "the final model is the last step's"},
    {"load_in_8bit", "false", "use load_in_4bit"},
    {"lora_task_type", "CAUSAL_LM", "the model decides the task"},
    {"override_pretraining_statistics", "true", "use keep_statistics"},
    {"push_to_hub", "false", "upload output_dir after the run"},
    {"save_only_model", "false", "checkpoints always hold the resume state"},
    {"save_safetensors", "true", "models are always saved as safetensors"},
    {"use_cpu", "false", "set device to cpu"},
    {"use_dora", "false", "adapters are plain LoRA"},
};

const size_t peer_key_count = COUNT_OF(peer_keys);

const PeerKey *peer_key_find(const char *name) {
    for (size_t i = 0; i < peer_key_count; i++)
        if (strcmp(name, peer_keys[i].name) == 0) return &peer_keys[i];
    return NULL;
}
