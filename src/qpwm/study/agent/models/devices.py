"""Where models run: the choice of device, and CUDA graphs with a plain path to fall back on."""

import gc
import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from qpwm.errors import QpwmError

Result = TypeVar("Result")


def use_device(name: str, threads: int, precision: str = "fp32") -> torch.device:
    """Set up this process for one job, and return its device."""
    if name == "cuda" and not torch.cuda.is_available():
        raise QpwmError(
            "compute.device is 'cuda', but torch finds no GPU. "
            "Install a CUDA build of torch, or set compute.device to 'cpu' or 'auto'."
        )
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments of idle weights would slow a CPU to a crawl
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def has_kernels(tensor: Tensor) -> bool:
    """Whether `qpwm.kernels` can work on it. Import them only then: that takes time."""
    return (tensor.device.type, tensor.dtype) == ("cpu", torch.float32)


def on_threads(function: Callable[..., Result], *columns: Iterable[Any]) -> list[Result]:
    """`map` on as many threads as torch has, since a kernel uses one."""
    threads = torch.get_num_threads()
    return list((_pool(threads, os.getpid()).map if threads > 1 else map)(function, *columns))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Keep a pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads)


class Graphed:
    """A function of tensors with fixed shapes, replayed on a GPU as one CUDA graph.

    Every call takes effect exactly once: the first runs plainly, as the warm-up that capture
    needs, and capture itself executes nothing. A result is valid until the next call.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device, name: str) -> None:
        self._function, self._device, self._name = function, device, name
        self._inputs: list[Tensor] = []
        self._run: Callable[[], Tensor] | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not self._inputs:
            self._inputs = [tensor.to(self._device, copy=True) for tensor in inputs]
            return self._warm_up()
        for buffer, tensor in zip(self._inputs, inputs, strict=True):
            # From ordinary host memory, a copy would make the host wait for the device.
            staged = tensor.pin_memory() if buffer.is_cuda and not tensor.is_cuda else tensor
            buffer.copy_(staged, non_blocking=True)
        self._run = self._run or self._capture()
        return self._run()

    def _plain(self) -> Tensor:
        return self._function(*self._inputs)

    def _warm_up(self) -> Tensor:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            result = self._plain()
        torch.cuda.synchronize()
        return result

    def _capture(self) -> Callable[[], Tensor]:
        # Collecting an earlier graph in the middle of a capture would spoil it.
        gc.collect()
        collecting = gc.isenabled()
        gc.disable()
        try:
            # The outer context restores the stream, which a failed capture leaves switched.
            with torch.cuda.stream(torch.cuda.current_stream()):
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    result = self._plain()
        except RuntimeError as error:
            warnings.warn(
                f"The {self._name} could not be captured as a CUDA graph, so it runs as plain "
                f"CUDA calls: same results, more slowly. Cause: {error}",
                stacklevel=3,
            )
            return self._plain
        finally:
            if collecting:
                gc.enable()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay
