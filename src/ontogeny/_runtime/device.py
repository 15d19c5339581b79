"""The device on which tensors live, and randomness that leaves the caller's streams alone."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from ontogeny._errors import InputError, describe


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device once it has been seen to work. By default CUDA if it is there, else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        remedy = "Use --device cpu, or a device that this build of torch can see."
        raise InputError(f"the device {name!r} is not usable ({describe(error)}).", remedy) from error
    return device


@cache
def is_amd_processor() -> bool:
    """Linux names the maker in a file, and Windows in the processor's description."""
    try:
        description = Path("/proc/cpuinfo").read_text(errors="replace")
    except OSError:
        description = platform.processor()
    return "AuthenticAMD" in description


@contextmanager
def private_randomness(seed: int) -> Iterator[None]:
    """Seed torch's global CPU stream for the block, and put it back afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
