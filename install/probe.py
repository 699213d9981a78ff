"""Loads the installed llama.cpp, and prints `gpu` if it sees one. It needs no other package."""

import ctypes
import sys
import sysconfig
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from envlab.core import cuda

library = str(min(Path(sysconfig.get_path("platlib")).glob("llama_cpp/lib/libllama.*")))
try:
    llama = ctypes.CDLL(library)
except OSError:
    cuda.load_runtime()
    llama = ctypes.CDLL(library)
llama.llama_backend_init()
llama.llama_supports_gpu_offload.restype = ctypes.c_bool
print("gpu" if llama.llama_supports_gpu_offload() else "cpu")
