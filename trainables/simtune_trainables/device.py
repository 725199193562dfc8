"""Set a process up for one stage's arithmetic."""

import ctypes
import hashlib
import platform

import torch

from simtune.recipe import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def prepare_device(cpus: float, gpus: float) -> torch.device:
    torch.set_num_threads(max(1, int(cpus)))
    if platform.libc_ver()[0] == "glibc":
        # By default glibc hands each large tensor back to the kernel, and faults it in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
    if not gpus:
        return torch.device("cpu")
    need_cuda(f"resources.gpu is {gpus:g}", "set resources.gpu to 0")
    # On an H100 torch would give bf16 attention to cuDNN, which plans anew for each batch's shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    # Some containers turn on TF32, which keeps 10 of a float32's 23 bits in a matrix product.
    torch.set_float32_matmul_precision("highest")
    return torch.device("cuda")


def need_cuda(asked: str, otherwise: str) -> None:
    """The message quotes how a GPU was `asked` for, and what to do `otherwise`."""
    if torch.cuda.is_available():
        return
    if platform.system() == "Darwin":
        cause = "macOS has no CUDA, and simtune does not use Apple's GPU;"
    elif torch.backends.cuda.is_built():
        cause = "torch finds no CUDA device; check nvidia-smi and CUDA_VISIBLE_DEVICES, or"
    else:
        cause = f"torch {torch.__version__} has no CUDA; install a CUDA build of torch, or"
    raise InputError(f"{asked}, but {cause} {otherwise}")


def seed_torch(seed: int, *purpose: object) -> None:
    """Start a random stream of its own for one purpose, such as the student's pass in update 7.

    No draw then depends on an earlier one. A teacher cannot shift the student's dropout, so
    variants stay paired, and the run's seed with the update number is the whole random state.
    """
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    # `torch.manual_seed` would format a traceback for each kind of device that is not in use.
    torch.default_generator.manual_seed(start := int.from_bytes(digest[:8]))
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(start)
