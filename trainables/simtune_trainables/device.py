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
    if not torch.cuda.is_available():
        raise InputError(
            f"resources.gpu is {gpus:g}, but torch {torch.__version__} finds no CUDA device; "
            "install a CUDA build of torch, or set resources.gpu to 0"
        )
    return torch.device("cuda")


def seed_torch(seed: int, *purpose: object) -> None:
    """Start a random stream of its own for one purpose, such as the student's pass in update 7.

    No draw then depends on an earlier one. A teacher cannot shift the student's dropout, so
    variants stay paired, and the run's seed with the update number is the whole random state.
    """
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    torch.manual_seed(int.from_bytes(digest[:8]))
