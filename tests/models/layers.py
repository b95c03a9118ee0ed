"""Checks of written cases against the layers of a model that transformers built on the meta device."""

import pytest
import torch
from model_files import SUITES

ACTIVATIONS = {
    "relu": torch.relu,
    "silu": torch.nn.functional.silu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": torch.nn.GELU("tanh"),
}
STORED_TRANSPOSED = ("Conv1D", "Llama4TextExperts", "GptOssExperts")
# Matrices that serving engines join, by their names in a layer.
JOINED = (
    ("q_proj", "k_proj", "v_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
)


def of_class(model, *endings):
    return [each for each in model.modules() if type(each).__name__.endswith(endings)]


def with_attribute(model, name):
    return [each for each in model.modules() if getattr(each, name, None) is not None]


def one_of_each_class(modules):
    return {type(each): each for each in modules}.values()


def reference(case, **replaced):
    """What the case's op gives with the case's options, on other tensors."""
    op = SUITES.op(case.op)
    return op.compute(**(op.describe(case.settings()) | replaced))


def assert_decoder_matches(written, model, config):
    assert_products_match(written, model, {(config.hidden_size, config.vocab_size, False)})
    assert_norms_match(written, model, config)
    assert_activations_match(written, model)
    assert_attention_matches(written, model, config)
    assert_latent_attention_matches(written, model)
    assert_tables_match(written, model, config)
    assert_recurrences_match(written, model)
    assert_routers_match(written, model, config)
    tables = {tuple(each.weight.shape) for each in model.modules() if isinstance(each, torch.nn.Embedding)}
    assert written.values("embedding", "vocab", "hidden") == tables


def assert_products_match(written, model, others=()):
    dense, grouped = set(others), set()
    for module in model.modules():
        kind = type(module).__name__
        for name, weight in module.named_parameters(recurse=False):
            sizes = tuple(weight.shape[-2:] if kind in STORED_TRANSPOSED else weight.shape[:-3:-1])
            if name == "weight" and weight.dim() == 2 and not isinstance(module, torch.nn.Embedding):
                dense.add((*sizes, getattr(module, "bias", None) is not None))
            elif kind.endswith("Experts") and weight.dim() == 3:
                grouped.add((len(weight), *sizes))
        for names in JOINED if kind != "KimiLinearDeltaAttention" else ():
            if all(parts := [getattr(module, name, None) for name in names]):
                width = sum(each.out_features for each in parts)
                dense.add((parts[0].in_features, width, parts[0].bias is not None))
    assert written.values("linear", "in_features", "out_features", "bias") == dense
    assert written.values("grouped_linear", "experts", "in_features", "out_features") == grouped


def assert_norms_match(written, model, config):
    plain = [each for each in of_class(model, "Norm") if not isinstance(each, torch.nn.LayerNorm)]
    # With a weight of zero, only the offset is left.
    offsets = {}
    for norm in one_of_each_class(each for each in plain if hasattr(each, "weight")):
        probe = type(norm)(2)
        torch.nn.init.zeros_(probe.weight)
        offsets[type(norm)] = round(probe(torch.ones(2))[0].item(), 3)
    found = {
        (
            len(each.weight) if hasattr(each, "weight") else config.head_dim,
            eps(each),
            offsets.get(type(each), 0),
        )
        for each in plain
    }
    gated = of_class(model, "NormGated")
    found |= {
        (len(each.weight), eps(each), 0) for each in gated if getattr(each, "activation", "") == "sigmoid"
    }
    assert written.values("rms_norm", "hidden", "eps", "weight_offset") == found
    centred = {(len(each.weight), each.eps) for each in of_class(model, "LayerNorm")}
    assert written.values("layer_norm", "hidden", "eps") == centred

    gated = [each for each in gated if getattr(each, "activation", "") != "sigmoid"]
    assert written.values("gated_rms_norm", "hidden") == {len(each.weight) for each in gated}
    for case in written.of("gated_rms_norm")[:1]:
        x, gate = (
            torch.randn(2, 1, 3, case.shapes["hidden"], generator=torch.Generator().manual_seed(0)) / 300
        )
        norm = gated[0].to_empty(device="cpu").float()
        torch.nn.init.ones_(norm.weight)
        torch.testing.assert_close(reference(case, x=x, gate=gate, weight=norm.weight), norm(x, gate))


def eps(norm):
    return getattr(norm, "eps", None) or norm.variance_epsilon


def assert_activations_match(written, model):
    x = torch.linspace(-12, 12, 49, dtype=torch.float64)
    for experts in of_class(model, "GptOssExperts")[:1]:
        for case in written.of("activation"):
            pairs = torch.stack([x, x.flip(0)], -1).flatten()
            torch.testing.assert_close(
                reference(case, x=torch.cat([x, x.flip(0)])), experts._apply_gate(pairs)
            )
        assert written.values("fused_moe", "limit", "alpha", "offset") == {(experts.limit, experts.alpha, 1)}
        return
    names = ("act_fn", "act", "gelu_impl", "activation_fn", "activation")
    mlps = of_class(model, "MLP", "Mlp", "Experts")
    functions = [getattr(mlp, name) for mlp in mlps for name in names if hasattr(mlp, name)]
    kinds = written.values("activation", "kind", "squared", named="mlp") or written.values(
        "activation", "kind", "squared", named="expert"
    )
    functions = [each for each in functions if type(each).__name__ != "QuickGELUActivation"]
    assert len(kinds) == bool(functions)
    for kind, squared in kinds:
        assert torch.allclose(functions[0](x), ACTIVATIONS[kind](x) ** (1 + squared), atol=1e-6)


def assert_attention_matches(written, model, config):
    found = set()
    for layer in of_class(model, "Attention"):
        if hasattr(layer, "kv_lora_rank"):
            return
        if hasattr(layer, "conv1d"):
            continue
        # Some layers read the window from the config at each call.
        from_config = config.model_type in ("mistral", "ministral3", "mixtral", "phi3")
        window = getattr(config if from_config else layer, "sliding_window", None)
        scale = getattr(layer, "scaling", None) or layer.inv_norm_factor
        heads = config.num_attention_heads
        kv_heads = heads // getattr(layer, "num_key_value_groups", 1)
        extras = (
            getattr(layer, "attn_logit_softcapping", None),
            "near" if hasattr(layer, "sinks") else "none",
        )
        found.add((heads, kv_heads, layer.head_dim, window and window - 1, *extras, round(scale, 12)))
    for op in ("attention", "attention_varlen", "paged_attention", "paged_prefill"):
        cases = written.values(
            op, "heads", "kv_heads", "head_dim", "window_left", "softcap", "sinks", "scale"
        )
        assert {(*each[:-1], round(each[-1] or each[2] ** -0.5, 12)) for each in cases} == found
        assert written.values(op, "alibi") <= {config.model_type == "bloom"}


def assert_latent_attention_matches(written, model):
    layers = with_attribute(model, "kv_b_proj")
    assert bool(layers) == bool(written.of("mla_decode"))
    for layer in layers[:1]:
        heads, scale = layer.num_heads, pytest.approx(layer.scaling)
        for op in ("attention", "attention_varlen"):
            found = written.values(op, "heads", "kv_heads", "head_dim", "v_dim", "scale")
            assert list(found) == [(heads, heads, layer.qk_head_dim, layer.v_head_dim, scale)]
        for op in ("mla_decode", *(["sparse_attention"] if hasattr(layer, "indexer") else [])):
            found = written.values(op, "heads", "v_dim", "rope_dim", "scale")
            assert list(found) == [(heads, layer.kv_lora_rank, layer.qk_rope_head_dim, scale)]
    indexers = {(each.n_heads, each.head_dim, each.index_topk) for each in of_class(model, "Indexer")}
    assert written.values("sparse_indexer", "heads", "head_dim", "top") == indexers


def assert_tables_match(written, model, config):
    """Each table of the model is that of a case, and the other way round."""
    tables = [type(each)(config) for each in one_of_each_class(of_class(model, "RotaryEmbedding"))]
    if not written.of("attention"):
        tables = []
    cases = written.of("rope_table")
    assert bool(tables) == bool(cases)
    kinds = [name for name in config.rope_parameters if name.endswith("attention")] if tables else []
    for table in tables:
        matched = set()
        for case in cases:
            sectioned = case.params["sections"] != "none"
            positions = torch.tensor([[1, 40, 700], [2, 9, 300], [5, 80, 100]])[: 3 if sectioned else 1]
            scaling = SUITES.op("rope_table").describe(case.settings())["scaling"]
            if scaling and "short_factor" in scaling:
                scaling["short_factor"] = config.rope_parameters["short_factor"]
            ours = reference(case, positions=positions.squeeze(0), dtype=torch.float64, scaling=scaling)[0]
            for kind in kinds or [None]:
                ids = positions[:, None] if hasattr(table, "mrope_section") else positions
                cos = table(torch.ones(1), ids, *filter(None, [kind]))
                cos = cos[0].real if torch.is_tensor(cos) else cos[0][0]
                is_as_wide = cos.shape[-1] in (ours.shape[-1], 2 * ours.shape[-1])
                if is_as_wide and torch.allclose(ours.float(), cos[:, : ours.shape[-1]], atol=3e-4):
                    matched |= {case.id, kind}
        assert matched == {*(case.id for case in cases), *(kinds or [None])}
        assert hasattr(table, "mrope_section") == (written.values("rope_table", "sections") != {"none"})


def assert_recurrences_match(written, model):
    layers = with_attribute(model, "conv1d")
    filters = {
        (each.conv1d.in_channels, *each.conv1d.kernel_size, each.conv1d.bias is not None) for each in layers
    }
    for op in ("causal_conv1d", "causal_conv1d_step"):
        assert written.values(op, "channels", "width", "bias") == filters
    scans, deltas = set(), set()
    for each in layers:
        if hasattr(each, "ssm_state_size"):
            scans.add((each.num_heads, each.n_groups, each.head_dim, each.ssm_state_size))
        elif hasattr(each, "forget_gate"):
            deltas.add((each.num_heads, each.num_heads, each.head_dim, each.head_dim, True))
        else:
            deltas.add((each.num_v_heads, each.num_k_heads, each.head_k_dim, each.head_v_dim, False))
    for op in ("ssm_scan", "ssm_step"):
        assert written.values(op, "heads", "groups", "head_dim", "state_dim") == scans
    for op in ("gated_delta_rule", "gated_delta_step"):
        assert written.values(op, "heads", "key_heads", "key_dim", "value_dim", "per_channel") == deltas


def assert_routers_match(written, model, config):
    """The model's router and the case's op give each expert the same weight."""
    routers, cases = of_class(model, "Router"), written.of("moe_route") + written.of("moe_topk")
    assert bool(routers) == bool(cases)
    for router in one_of_each_class(routers):
        router.to_empty(device="cpu").float()
        generator = torch.Generator().manual_seed(0)
        for tensor in router.state_dict().values():
            tensor.normal_(std=tensor.shape[-1] ** -0.5, generator=generator)
        result = router(torch.randn(5, config.hidden_size, generator=generator))
        if len(result) == 2:
            wanted, logits = result
        else:
            logits, wanted = result[0], torch.zeros_like(result[0]).scatter(1, result[2], result[1])
        for case in cases:
            has_bias = case.params.get("bias", "none") != "none"
            weights, ids = reference(
                case, logits=logits, **({"bias": router.e_score_correction_bias} if has_bias else {})
            )
            torch.testing.assert_close(torch.zeros_like(logits).scatter(1, ids, weights.float()), wanted)
        experts = (logits.shape[1], router.top_k)
        assert written.values("moe_permute", "experts", "k") == {experts}
        assert written.values("fused_moe", "experts", "k") <= {experts}


def assert_encoder_matches(written, model):
    assert_products_match(written, model)
    assert_norms_match(written, model, None)
    assert_activations_match(written, model)
    (conv,) = of_class(model, "Conv3d")
    names = (
        "in_per_group",
        "out_per_group",
        "bias",
        *(f"{what}_{axis}" for what in ("kernel", "stride") for axis in "dhw"),
    )
    patches = (conv.in_channels, conv.out_channels, conv.bias is not None, *conv.kernel_size, *conv.stride)
    assert written.values("conv", *names) == {patches}
    heads = {(each.num_heads, each.head_dim, each.is_causal) for each in of_class(model, "Attention")}
    assert written.values("attention_varlen", "heads", "head_dim", "causal") == heads
    tables = {tuple(each.weight.shape) for each in model.modules() if isinstance(each, torch.nn.Embedding)}
    assert written.values("embedding", "vocab", "hidden") == tables
    (table,), (case,) = of_class(model, "RotaryEmbedding"), written.of("rope_table")
    frequencies = type(table)(table.config).inv_freq
    torch.testing.assert_close(
        reference(case, positions=torch.tensor([1]), dtype=torch.float64)[1][0].float(), frequencies.sin()
    )
    if hasattr(model, "window_size"):
        assert written.values("attention_varlen", "seq_q", named="windows") == {
            (model.window_size // model.patch_size) ** 2
        }
