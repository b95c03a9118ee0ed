"""Whole pretend machines with vLLM, for the harness to install."""

from ..cuda.gpu_standin import install_runtime
from . import vllm_standin


def install(release=vllm_standin.NEW, capability=(9, 0)):
    install_runtime(capability)
    vllm_standin.install(release)
