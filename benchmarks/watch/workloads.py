"""Models from transformers, and what is done with them. Each function builds one and gives the work."""

import torch
import transformers

LANGUAGE_MODEL, VISION_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "microsoft/resnet-50"
PROMPT = "Explain in a few sentences why a sum of many floating-point numbers depends on their order."
SMALL = {"vocab_size": 1000, "hidden_size": 96, "intermediate_size": 200, "num_attention_heads": 6}


def generating(model, ids, tokens):
    settings = {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": True, "top_p": 0.9}
    return lambda: [
        model.eval().generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **settings)
    ]


def training(model, foreach=False, **batch):
    def step():
        optimizer = torch.optim.AdamW(model.train().parameters(), 1e-3, foreach=foreach)
        loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return [loss.detach(), *(each.detach() for each in model.parameters())]

    return step


def _pretrained(dtype):
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    chat = tokenizer.apply_chat_template([{"role": "user", "content": PROMPT}], add_generation_prompt=True)
    ids = torch.tensor([chat["input_ids"]])
    return transformers.AutoModelForCausalLM.from_pretrained(
        LANGUAGE_MODEL, dtype=dtype, use_kernels=False
    ), ids


def generation(dtype):
    return generating(*_pretrained(dtype), 32)


def training_step(dtype):
    model, ids = _pretrained(dtype)
    return training(model, input_ids=ids, labels=ids)


def _random(config, dtype, **options):
    """It generates, and then takes a training step."""
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype, **options)
    # As in text, some tokens repeat.
    ids = torch.randint(1, config.vocab_size, (30,))[torch.randint(30, (2, 21))]
    generate, train = generating(model, ids, 12), training(model, True, input_ids=ids, labels=ids)
    return lambda: generate() + train()


def llama(dtype):
    return _random(transformers.LlamaConfig(**SMALL, num_hidden_layers=2, num_key_value_heads=2), dtype)


def gpt2(dtype):
    config = transformers.GPT2Config(
        vocab_size=1000, n_embd=96, n_head=6, n_layer=2, bos_token_id=1, eos_token_id=2
    )
    return _random(config, dtype, attn_implementation="eager")


def experts(dtype):
    sizes = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 48}
    return _random(
        transformers.Qwen3MoeConfig(**SMALL, **sizes, num_hidden_layers=2, num_key_value_heads=2), dtype
    )


def hybrid(dtype):
    """A Mamba-2 layer and an attention layer."""
    mamba = {"mamba_n_heads": 6, "mamba_d_state": 16, "mamba_chunk_size": 8, "attn_layer_indices": [1]}
    return _random(
        transformers.BambaConfig(**SMALL, **mamba, num_hidden_layers=2, num_key_value_heads=2), dtype
    )


def _classifying(model, pixels):
    train = training(model, pixel_values=pixels, labels=torch.arange(len(pixels)))

    def work():
        with torch.inference_mode():
            logits = model.eval()(pixels).logits
        return [logits, *train()]

    return work


def vision(dtype):
    model = transformers.ResNetForImageClassification.from_pretrained(
        VISION_MODEL, dtype=dtype, use_kernels=False
    )
    return _classifying(model, torch.randn(2, 3, 96, 96, dtype=dtype))


def small_vision(dtype):
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 48], depths=[1, 1], num_labels=10)
    model = transformers.ResNetForImageClassification(config).to(dtype)
    return _classifying(model, torch.randn(3, 3, 33, 33, dtype=dtype))


MODELS = (generation, training_step, experts, hybrid, vision)
