"""When the CPU's kernels apply, and how they share its cores. Importing this compiles nothing."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def has_kernels(tensor: Tensor) -> bool:
    """Say whether our kernels can work on a tensor. Import them only then, as that takes time."""
    return (tensor.device.type, tensor.dtype) == ("cpu", torch.float32)


def on_threads(function: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """Map a function over its arguments on as many threads as torch has. A kernel uses only one."""
    threads = torch.get_num_threads()
    if threads == 1:
        return list(map(function, *arguments))
    return list(_thread_pool(threads, os.getpid()).map(function, *arguments))


@cache
def _thread_pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keep a pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads)
