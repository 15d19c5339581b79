"""`ontogeny.demo`: train a small transformer with a fault in its data loader, and profile it.

It learns Python's own reference text, and at first a server's log too. Part of the way through, the log drops
out of the mixture. The profile is not told so.
"""

import random
import shutil
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch

from ontogeny._commands.demo.options import DemoOptions
from ontogeny._commands.keywords import command
from ontogeny._commands.output import open_out
from ontogeny._commands.profile.command import profile
from ontogeny._commands.report import Report
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._models.saving.recorder import Recorder
from ontogeny._models.training import train
from ontogeny._runtime.device import choose_device, private_randomness
from ontogeny._runtime.jobs import using
from ontogeny._runtime.out_folder import write_kept
from ontogeny._runtime.progress import showing_progress, stage
from ontogeny._runtime.threads import one_thread

STEPS = 1000
LOG_ENDS = 256
LENGTH = 32
_BATCH_ROWS, _LOG_ROWS = 16, 2
_PROFILE: dict[str, Any] = {
    "orders": (2, 3),
    "sequences": 192,
    "fit_tokens": 1_200_000,
    "steps": (0, 4, 11, 16, 32, 64, 91, 128, 181, 256, 362, 512, 724, STEPS),
}


@command(DemoOptions)
def demo(options: DemoOptions) -> Report:
    """Train a character-level transformer with a planted fault, and profile it. Nothing is downloaded.

    The text and the checkpoints are kept in the folder `demo-run` inside `out`.
    """
    seed, out, chosen = options.seed, options.out, choose_device(options.device)
    with tempfile.TemporaryDirectory() as scratch, using(options.workers, options.cluster, options.device):
        run = Path(scratch if out is None else out).expanduser() / "demo-run"
        open_out(out)
        train_text, test_text = reference_text()
        log, test_log = _server_log(2000, seed), _server_log(100, seed + 1)
        texts = {"train": train_text, "test": test_text, "log": test_log}
        write_kept(run.parent, {f"demo-run/{name}.txt": text.encode() for name, text in texts.items()})
        for earlier in run.glob("step-*/ontogeny.json"):
            shutil.rmtree(earlier.parent)
        with showing_progress(options.progress), private_randomness(seed), one_thread():
            _train(
                run, train_text, log, Tokenizer.of_characters(train_text + test_text + log).backend, chosen
            )
        given: dict[str, Any] = _PROFILE | {"train": run / "train.txt", "test": run / "test.txt"}
        given |= {"evals": {"log": run / "log.txt"}, "length": LENGTH}
        return profile(
            run, device=chosen, seed=seed, out=out, cache=options.cache, progress=options.progress, **given
        )


def reference_text() -> tuple[str, str]:
    """Training and held-out text. The topics quote each other, so each paragraph is kept once.

    Tables drawn in ASCII are left out.
    """
    every = (" ".join(part.split()) for name in sorted(topics) for part in topics[name].split("\n\n"))
    paragraphs = [paragraph for paragraph in dict.fromkeys(every) if paragraph and "+--" not in paragraph]
    held_out = paragraphs[::10]
    del paragraphs[::10]
    return "\n".join(paragraphs), "\n".join(held_out)


def _server_log(lines: int, seed: int) -> str:
    draw = random.Random(seed)
    return "\n".join(
        f"{draw.choice(('GET', 'POST'))} /{draw.choice(('user', 'order', 'item'))}/{draw.randrange(100)} "
        f"{draw.choice(('200 OK', '404 Not Found'))} {draw.randrange(10, 100)}ms"
        for _ in range(lines)
    )


def _train(run: Path, text: str, log: str, tokenizer: Any, device: torch.device) -> None:
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    config = GPTNeoXConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=LENGTH,
        use_parallel_residual=False,
        use_cache=False,
    )
    model = GPTNeoXForCausalLM(config).to(device)
    prose, logged = (torch.tensor(tokenizer(each)["input_ids"]).unfold(0, LENGTH, 1) for each in (text, log))
    step = 0

    def loss() -> torch.Tensor:
        sources = ((prose, _BATCH_ROWS), (logged if step < LOG_ENDS else prose, _LOG_ROWS))
        rows = torch.cat([each[torch.randint(len(each), (count,))] for each, count in sources]).to(device)
        return model(input_ids=rows, labels=rows).loss

    recorder = Recorder(run, tokenizer=tokenizer)
    groups = [{"params": list(model.parameters()), "lr": 6e-3, "weight_decay": 0.01}]
    with stage("Training a small transformer", STEPS) as advance:
        for step in train(groups, loss, steps=STEPS, warm_up=50):
            recorder.record(model, step, force=step == STEPS)
            advance(step > 0)
