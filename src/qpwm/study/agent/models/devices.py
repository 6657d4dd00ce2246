"""The choice of the device that a job runs on."""

import torch

from qpwm.errors import QpwmError


def use_device(name: str, threads: int, precision: str = "fp32") -> torch.device:
    """Set torch's threads and precision for this process, and return the device to run on."""
    if name == "cuda" and not torch.cuda.is_available():
        raise QpwmError(
            "compute.device is 'cuda', but torch finds no GPU. "
            "Install a CUDA build of torch, or set compute.device to 'cpu' or 'auto'."
        )
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments of idle weights would slow a CPU to a crawl
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
