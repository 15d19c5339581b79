import torch
from torch import nn

from ontogeny._models.find import find_run
from ontogeny._models.loader import Loader
from ontogeny._tasks.registry import TASKS


class Tied(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.embed, self.module, self.head = (
            nn.Embedding(5, width),
            nn.Linear(width, width),
            nn.Linear(width, 5),
        )
        self.head.weight = self.embed.weight


def load(path, **options):
    return Loader(torch.device("cpu"), tasks=TASKS, **options).load(find_run(path).checkpoints[0])


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def steps_in(folder):
    return [checkpoint.step for checkpoint in find_run(folder).checkpoints]
