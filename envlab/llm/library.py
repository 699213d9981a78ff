"""llama-cpp-python. A prebuilt one for CUDA finds its libraries only once they are loaded."""

from envlab.core import cuda

try:
    import llama_cpp as llama
except RuntimeError:
    cuda.load_runtime()
    import llama_cpp as llama

__all__ = ["llama"]
