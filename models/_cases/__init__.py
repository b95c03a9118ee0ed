"""The cases that a model calls for, on one tensor-parallel rank."""

from __future__ import annotations

from kconform.models import Plan

from .._decoder import Decoder, DeltaRule
from . import attention, feed_forward, latent, recurrent, residual, training, vocabulary
from .encoder import add_encoder_cases
from .writer import decoder_writer

__all__ = ["add_cases", "add_encoder_cases"]


def add_cases(model: Decoder, plan: Plan) -> None:
    write = decoder_writer(model, plan)
    vocabulary.embedding(write, model)
    residual.norms_and_sums(write, model)
    if model.attention:
        attention.layer(write, model, model.attention)
    if model.latent:
        latent.layer(write, model, model.latent)
    if isinstance(model.recurrent, DeltaRule):
        recurrent.delta_rule(write, model, model.recurrent)
    elif model.recurrent:
        recurrent.state_space(write, model, model.recurrent)
    if model.inter:
        inter = plan.share(model.inter, "channels of the MLP")
        feed_forward.mlp(write, "mlp", model.hidden, inter, model.mlp, "mlp")
    if model.experts:
        feed_forward.experts(write, model, model.experts)
    vocabulary.head(write, model)
    vocabulary.sampling(write, model)
    if plan.ranks > 1:
        residual.collectives(write, model)
    if plan.train:
        training.step(write, model)
    write.note_quantization()
