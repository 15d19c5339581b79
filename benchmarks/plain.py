"""The script that a user would write: each checkpoint's loss on a text, by transformers' own forward pass.

python -m benchmarks.plain RUN TEXT ROWS BATCH_SIZE
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import transformers

LENGTH = 64


@torch.inference_mode()
def losses(model, rows, batch_size):
    found = []
    for batch in torch.from_numpy(rows).split(batch_size):
        logits = model(input_ids=batch, use_cache=False).logits
        by_token = F.cross_entropy(logits.flatten(0, 1), batch.roll(-1, 1).flatten(), reduction="none")
        found.append(by_token.view(batch.shape)[:, :-1].mean(1))
    return torch.cat(found).double().numpy()


def main(run, text, count, batch_size):
    checkpoints = sorted(Path(run).iterdir())
    ids = transformers.AutoTokenizer.from_pretrained(checkpoints[0])(Path(text).read_text("utf-8"))[
        "input_ids"
    ]
    rows = np.array(ids[: int(count) * LENGTH]).reshape(-1, LENGTH)
    for checkpoint in checkpoints:
        print(
            losses(
                transformers.AutoModelForCausalLM.from_pretrained(checkpoint), rows, int(batch_size)
            ).mean()
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
