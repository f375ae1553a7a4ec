"""Any architecture of `transformers`, made small: `--model architectures.py:causal__llama --with transformers`.

With `__real` after its name, it is as large as the models of the zoo. Run by itself,
it prints a draw: `python architectures.py SEED COUNT SIZE`.
"""

import functools
import inspect
import json
import random
import sys
from typing import NamedTuple

import torch
import transformers
from transformers.models.auto import modeling_auto

LISTS = {
    "image": (modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, transformers.AutoModelForImageClassification),
    "text": (
        modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
        transformers.AutoModelForSequenceClassification,
    ),
    "causal": (modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, transformers.AutoModelForCausalLM),
}
CLASSES = 3


class Size(NamedTuple):
    batch: int
    tokens: int
    vocabulary: int
    side: int
    most_parameters: int


SIZES = {"small": Size(4, 12, 128, 64, 6_000_000), "real": Size(8, 128, 8192, 128, 14_000_000)}

# Each setting is lowered to the first number if small, or to the second, which is as in the zoo.
LIMITS = {
    (32, 256): "hidden_size d_model n_embd dim emb_dim embed_dim embedding_size word_embed_proj_dim d_embed "
    "true_hidden_size intra_bottleneck_size input_embedding_size output_embedding_size entity_emb_size d_latents "
    "attention_hidden_size lru_width projection_dim mamba_d_ssm pooler_hidden_size",
    (48, 1024): "intermediate_size d_ff ffn_dim d_inner n_inner hidden_dim dff encoder_ffn_dim decoder_ffn_dim "
    "ffn_hidden_size feed_forward_size intermediate_size_mlp dense_intermediate_size",
    (16, 256): "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size "
    "kv_lora_rank q_lora_rank hidden_size_per_layer_input",
    (8, 64): "head_dim d_kv d_head kv_channels v_head_dim qk_rope_head_dim qk_nope_head_dim linear_key_head_dim "
    "linear_value_head_dim mamba_d_state state_size mamba_chunk_size chunk_size sliding_window global_head_dim",
    (4, 4): "num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads rotary_dim "
    "decoder_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts linear_num_value_heads",
    (2, 4): "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers",
    (2, 2): "num_experts_per_tok moe_k moe_topk linear_num_key_heads",
    (1, 1): "n_group topk_group first_k_dense_replace",
    (128, 512): "max_position_embeddings n_positions",
    tuple(each.vocabulary for each in SIZES.values()): "vocab_size entity_vocab_size decoder_vocab_size "
    "vocab_size_per_layer_input",
    tuple(each.side for each in SIZES.values()): "image_size",
}
MOST = {name: dict(zip(SIZES, limits, strict=True)) for limits, names in LIMITS.items() for name in names.split()}


def small_settings(config, size):
    accepted, settings = inspect.signature(type(config).__init__).parameters, {}
    for name, value in vars(config).items():
        if name not in accepted:
            continue
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = small_settings(value, size) | {"model_type": value.model_type}
        elif type(value) is int and name in MOST:
            settings[name] = min(value, MOST[name][size])
        elif name in ("depths", "num_hidden_layers", "stage_num_blocks") and isinstance(value, list | tuple):
            two = size == "real" or (name == "depths" and len(value) < 3)
            settings[name] = [min(each, 2 if two else 1) for each in value]
        elif name.endswith("_token_id") and type(value) is int and value >= SIZES[size].vocabulary:
            settings[name] = 1 if name.startswith("pad") else 2
    if "num_key_value_heads" in accepted:
        settings["num_key_value_heads"] = 4 if config.num_key_value_heads == config.num_attention_heads else 2
    if isinstance(getattr(config, "depths", None), list | tuple):  # its stages have widths of their own
        settings = {name: value for name, value in settings.items() if name in ("depths", "image_size")}
        settings |= {"window_size": 2 if size == "small" else 4} if "window_size" in accepted else {}
    return settings


def small_config(name, size):
    kind = transformers.CONFIG_MAPPING[name]
    config = kind(**small_settings(kind(), size))
    for each in {id(each): each for each in (config, config.get_text_config())}.values():
        each.use_cache, each.num_labels = False, CLASSES
        each.pad_token_id = 1 if getattr(each, "pad_token_id", None) is None else each.pad_token_id
    return config


def make(task, name, size="small"):
    (names, auto), (batch, length, vocabulary, side, most_parameters) = LISTS[task], SIZES[size]
    config = small_config(next(each for each in names if each.replace("-", "_") == name), size)
    config.architectures = []
    if task == "causal":
        config.is_decoder = True
    with torch.device("meta"):
        count = auto.from_config(config).num_parameters()
    if count > most_parameters * (3 if task == "image" else 1):
        raise ValueError(f"it still has {count:,} parameters")
    model = auto.from_config(config).float().train()
    if task == "image":
        return model, {"pixel_values": torch.randn(batch, 3, side, side)}, torch.randint(CLASSES, (batch,))
    lengths = torch.tensor([[12], [7], [9], [12]] * (batch // 4)) * length // 12
    tokens = torch.randint(3, vocabulary - 28, (batch, length))
    if task == "causal":
        return model, {"input_ids": tokens}, tokens.roll(-1, 1)
    real = torch.arange(length) < lengths
    if type(end := getattr(config, "eos_token_id", None)) is int:
        tokens = tokens.where(tokens != end, 101).scatter(1, lengths - 1, end)
    inputs = {"input_ids": tokens.where(real, config.pad_token_id), "attention_mask": real.long()}
    return model, inputs, torch.randint(CLASSES, (batch,))


def __getattr__(function):
    if function.partition("__")[0] not in LISTS:
        raise AttributeError(function)
    return functools.partial(make, *function.split("__"))


def trains(task, name, size):
    """In PyTorch itself, once it is small."""
    try:
        model, inputs, targets = make(task, name, size)
        logits = model(**inputs).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, -2), targets.flatten()).backward()
    except Exception as error:
        print(f"{task}__{name} is passed over: {type(error).__name__}: {str(error)[:100]!r}", file=sys.stderr)
        return False
    return True


def draw(seed, count, size):
    """From the three lists in turn, with the number that had to be passed over."""
    shuffled = {task: random.Random(seed).sample(sorted(names), len(names)) for task, (names, _) in LISTS.items()}
    drawn, passed_over = [], []
    while len(drawn) < count:
        task = list(LISTS)[-1 - len(drawn) % 3]
        name = shuffled[task].pop().replace("-", "_")
        (drawn if trains(task, name, size) else passed_over).append(f"{task}__{name}__{size}")
    return {"drawn": drawn, "passed_over": passed_over}


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(draw(*map(int, sys.argv[1:3]), sys.argv[3])))
