"""Whether the Triton kernels can run on a device."""

import warnings
from functools import cache
from importlib import import_module
from subprocess import CalledProcessError
from types import ModuleType

import torch


@cache
def kernels_for(device: torch.device) -> ModuleType | None:
    """The package of kernels, if they can run there. A CUDA device where they cannot gets one warning."""
    if device.type != "cuda":
        return None
    try:
        if torch.version.cuda is None or torch.cuda.get_device_capability(device) < (8, 0):
            raise RuntimeError("they need an NVIDIA GPU of compute capability 8.0 or above")
        triton = import_module("triton")
        if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
            raise RuntimeError(f"they need Triton 3.6 or later, not {triton.__version__}")
        triton.runtime.driver.active.get_current_target()  # needs a C compiler, and a cache that it can write
    except (ImportError, OSError, RuntimeError, CalledProcessError) as error:
        warnings.warn(f"nonmax cannot run its GPU kernels, so it copies to the CPU: {error}", stacklevel=2)
        return None
    return import_module("nonmax._gpu")
