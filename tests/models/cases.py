import json

import torch
import transformers
from torch import nn

from ontogeny._models.loading.loader import Loader
from ontogeny._models.runs.find import find_run
from ontogeny._runtime.notes import noted, taking_notes
from ontogeny._schema.base import Assumption, Notice
from ontogeny._tasks.registry import TASKS

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


class Tied(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.embed, self.module, self.head = (
            nn.Embedding(5, width),
            nn.Linear(width, width),
            nn.Linear(width, 5),
        )
        self.head.weight = self.embed.weight


def vision_wrapper():
    torch.manual_seed(0)
    text = {"vocab_size": 32, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 24}
    config = transformers.Mistral3Config(
        text_config=SMALL | text | {"model_type": "mistral", "initializer_range": 0.3},
        vision_config=SMALL | {"image_size": 16, "patch_size": 8, "head_dim": 8},
        image_token_index=31,
    )
    return transformers.Mistral3ForConditionalGeneration(config).eval()


def edit(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


def load(path, **options):
    return Loader(torch.device("cpu"), tasks=TASKS, **options).load(find_run(path).checkpoints[0])


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def steps_in(folder):
    return [checkpoint.step for checkpoint in find_run(folder).checkpoints]


@taking_notes
def with_notes(function, *arguments, **options):
    """What it returns, the codes of its warnings, and its assumptions as one text."""
    value = function(*arguments, **options)
    return value, [each.code for each in noted(Notice)], " ".join(each.assumed for each in noted(Assumption))
