"""CUDA graphs, with plain calls to fall back on."""

import gc
import warnings
from collections.abc import Callable

import torch
from torch import Tensor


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
        """Call the function on these inputs, by copying them into the graph's buffers."""
        if not self._inputs:
            self._inputs = [tensor.to(self._device, copy=True) for tensor in inputs]
            return self._warm_up()
        for buffer, tensor in zip(self._inputs, inputs, strict=True):
            # From ordinary host memory, a copy would make the host wait for the device.
            staged = tensor.pin_memory() if buffer.is_cuda and not tensor.is_cuda else tensor
            buffer.copy_(staged, non_blocking=True)
        self._run = self._run or self._capture()
        return self._run()

    def _call_directly(self) -> Tensor:
        """Call the function on the input buffers, with no graph."""
        return self._function(*self._inputs)

    def _warm_up(self) -> Tensor:
        """Make the first call on a side stream, as CUDA requires before a capture."""
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            result = self._call_directly()
        torch.cuda.synchronize()
        return result

    def _capture(self) -> Callable[[], Tensor]:
        """Record the function as a CUDA graph, and return a function that replays it.

        If CUDA refuses, it warns, and returns one that makes plain calls.
        """
        # Collecting an earlier graph in the middle of a capture would spoil it.
        gc.collect()
        collecting = gc.isenabled()
        gc.disable()
        try:
            # The outer context restores the stream, which a failed capture leaves switched.
            with torch.cuda.stream(torch.cuda.current_stream()):
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    result = self._call_directly()
        except RuntimeError as error:
            warnings.warn(
                f"The {self._name} could not be captured as a CUDA graph, so it runs as plain "
                f"CUDA calls: same results, more slowly. Cause: {error}",
                stacklevel=3,
            )
            return self._call_directly
        finally:
            if collecting:
                gc.enable()

        def replay() -> Tensor:
            """Run the recorded graph, and return the buffer that holds its result."""
            graph.replay()
            return result

        return replay
