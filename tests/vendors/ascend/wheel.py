"""The schemas and shape functions in Huawei's wheel, which is downloaded once and never installed.

Installed without CANN, it would break `import torch`. None of its binaries is unpacked or loaded.
"""

import functools
import hashlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import torch
import yaml

VERSION = "2.13.0"
SHA256 = "0deb809cf447d3fce636ccfdc9c9f874950f1fe76f18f4aaab31e2d345f7dac0"
SCHEMAS = "torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml"
SHAPE_FUNCTIONS = "torch_npu/op_plugin/meta/_meta_registrations.py"
_registrations = []  # torch forgets a library's ops when the object goes


def unpacked():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kconform-tests"
    folder = cache / f"torch_npu-{VERSION}"
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _download(Path(scratch))
            if not folder.is_dir():  # a parallel test may have been quicker
                (Path(scratch) / "files").rename(folder)
    return folder


def _download(scratch):
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    build = ["--python-version=3.11", "--platform=manylinux_2_28_x86_64"]  # any host can read this one
    subprocess.run([*pip, *build, f"--dest={scratch}", f"torch-npu=={VERSION}"], check=True)
    (wheel,) = scratch.glob("*.whl")
    assert hashlib.sha256(wheel.read_bytes()).hexdigest() == SHA256, f"{wheel.name} is not the pinned wheel"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch / "files", [SCHEMAS, SHAPE_FUNCTIONS])


@functools.cache
def register():
    """Define torch.ops.npu for this process, with kernels for meta tensors only."""
    folder = unpacked()
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    library = torch.library.Library("npu", "DEF")
    for entry in yaml.load((folder / SCHEMAS).read_text(encoding="utf-8"), loader)["custom"]:
        library.define(entry["func"])
    spec = importlib.util.spec_from_file_location("torch_npu_shape_functions", folder / SHAPE_FUNCTIONS)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    _registrations.extend([library, module])
