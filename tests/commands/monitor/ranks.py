"""Run as one of two ranks: each kind of parallel model is trained alone, and then recorded and monitored."""

import os
import sys
import warnings
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from ontogeny import Monitor, Recorder
from ontogeny._models.saving.live import Part
from tests import tiny
from tests.commands.monitor.runs import DATA, network

STEPS = 3
TOKENS = np.random.default_rng(0).integers(32, size=(96, 12))
LABELLED = DATA | {"only": "overfitting", "model": network}
TEXT = {"train": TOKENS, "test": TOKENS[::-1] // 2, "only": "overfitting"}


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = network()

    def forward(self, x):
        return self.net(x)


def ddp(model):
    return nn.parallel.DistributedDataParallel(model)


def fsdp1(model):
    inner = ModuleWrapPolicy([nn.BatchNorm1d, type(tiny.language_model().transformer.h[0])])
    return FullyShardedDataParallel(model, device_id=torch.device("cpu"), auto_wrap_policy=inner)


def fsdp2(model):
    mesh = init_device_mesh("cpu", (2,))
    fully_shard(model.transformer.h[0] if hasattr(model, "transformer") else model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


CASES = {
    "ddp": (ddp, network, LABELLED | {"model": None}),
    "fsdp1": (fsdp1, Holder, LABELLED),
    "fsdp2": (fsdp2, network, LABELLED),
    "fsdp1-gpt": (fsdp1, tiny.language_model, TEXT),
    "fsdp2-gpt": (fsdp2, tiny.language_model, TEXT),
    "no-function": (fsdp2, network, LABELLED | {"model": None}),
}


def trained(wrap, build, keywords, *watchers):
    """This rank's part of the final weights. Both ranks see the same rows, as one process alone would."""
    torch.manual_seed(0)
    model = wrap(build().train())
    torch.manual_seed(1)
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    x, y = map(torch.tensor, (TOKENS, TOKENS) if keywords is TEXT else DATA["train"])
    for step in range(STEPS + 1):
        for watch in watchers:
            watch(Part(model, "net") if build is Holder else model, step)
        optimiser.zero_grad()
        loss = model(x, labels=y).loss if keywords is TEXT else nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimiser.step()
    return [getattr(each, "to_local", each.detach)() for each in model.parameters()]


def main(folder, rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group("gloo", meeting, timedelta(seconds=120), world_size=2, rank=rank)
    warnings.simplefilter("always")
    for name, (wrap, build, keywords) in CASES.items():
        # Ranks on other machines do not see the first one's folder.
        own = folder / f"rank{rank}" / name
        recorder, monitor = Recorder(own / "run"), Monitor(own / "out", **keywords)
        watched = trained(wrap, build, keywords, recorder.record, monitor.observe)
        torch.testing.assert_close(watched, trained(wrap, build, keywords), rtol=0, atol=0)
    model = ddp(network())
    if rank == 0:  # Without shards, the first rank needs no other.
        assert Recorder(folder / "alone").record(model, 0)
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
