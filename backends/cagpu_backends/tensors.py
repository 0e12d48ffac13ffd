"""PyTorch tensors, which share their memory with NumPy or CuPy through DLPack.

PyTorch is never imported here: a program that has a tensor has imported it already.
"""

import sys
from typing import Any

import numpy as np


def tensor_device(x: Any) -> Any:
    """The `torch.device` of a tensor, or None for anything else."""
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    return x.device if isinstance(x, tensor) else None


def from_tensor(tensor: Any) -> Any:
    """A CuPy array for a tensor on CUDA, and a NumPy array for any other."""
    tensor = tensor.detach()
    if str(tensor.dtype) == "torch.bfloat16":  # which neither library has
        tensor = tensor.float()
    if tensor.device.type != "cuda":
        return np.from_dlpack(tensor.cpu())
    import cupy

    return cupy.from_dlpack(tensor)


def as_tensor(array: Any, device: Any) -> Any:
    """A tensor on a device, for a NumPy or CuPy array."""
    if isinstance(array, np.ndarray):
        array = np.require(array, requirements=["C", "W"])  # DLPack has no other views
    return sys.modules["torch"].from_dlpack(array).to(device)
