"""Compiles the device with g++, once for each version of its source and of torch."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import torch

HERE, TORCH = Path(__file__).resolve().parent, Path(torch.__file__).parent


def built_library():
    sources = sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp")])
    digest = hashlib.sha256(b"".join([torch.__version__.encode(), *map(Path.read_bytes, sources)]))
    folder = Path(os.environ.get("TORCH_EXTENSIONS_DIR", Path(sys.prefix, "torch_extensions")))
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / f"emu-{digest.hexdigest()[:12]}.so"
    with (folder / "emu.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            # Not torch.utils.cpp_extension, which every worker would take a second to import.
            compiler = ["g++", "-std=c++20", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{TORCH}/include"]
            linked = [f"-L{TORCH}/lib", "-lc10", "-ltorch_cpu"]
            partial = library.with_suffix(".partial")
            subprocess.run([*compiler, HERE / "device.cpp", *linked, "-o", partial], check=True)
            partial.rename(library)
    return library
