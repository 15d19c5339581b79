"""Small training sets from eight sources. One may be wrong on the curve, and another is noisy elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

import ontogeny

SOURCES, HARMFUL, NOISY = 8, 0, 1
CHECKPOINTS = 6


@dataclass
class Case:
    build: Callable
    losses: Callable
    """From the model, inputs and targets to one loss a row."""
    train: tuple
    fresh: tuple
    """Rows of the curve that `explain` does not see, on which retraining is judged."""
    wrong: np.ndarray
    options: dict
    steps: int
    rate: float
    query: tuple = field(default=())

    def trained(self, seed, rows=None, folder=None):
        """The model, and each training row's mean loss over the checkpoints that are saved in `folder`."""
        torch.manual_seed(seed)
        model, (x, y), seen = self.build(), self.train, []
        rows = torch.arange(len(x)) if rows is None else torch.tensor(rows)
        optimiser = torch.optim.Adam(model.parameters(), self.rate, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, self.steps)
        recorder = folder and ontogeny.Recorder(folder, tokenizer=self.options.get("tokenizer"))
        for step in range(1, self.steps + 1):
            batch = rows[torch.randint(len(rows), (64,))]
            optimiser.zero_grad()
            self.losses(model.train(), x[batch], y[batch]).mean().backward()
            optimiser.step()
            schedule.step()
            if recorder and step % (self.steps // CHECKPOINTS) == 0:
                recorder.record(model, step, force=True)
                with torch.no_grad():
                    seen.append(self.losses(model.eval(), x, y).numpy())
        return model.eval(), np.mean(seen, axis=0) if seen else None


def cross_entropy(model, x, y):
    return F.cross_entropy(model(x), y, reduction="none")


def halved(images):
    x = torch.tensor(images / 128 - 0.75, dtype=torch.float32).reshape(*images.shape[:3], -1)
    return F.avg_pool2d(x.permute(0, 3, 1, 2), 2).contiguous()


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(196, 64), nn.ReLU(), nn.Linear(64, 10))


def images(data, rng, is_harmed):
    """Fashion-MNIST. One source gives a class another's label, and one shuffles half of its other labels."""
    rows, tested = rng.permutation(len(data["y_train"]))[:4000], rng.permutation(len(data["y_test"]))[:4000]
    y, source = data["y_train"][rows].astype(int), rng.integers(SOURCES, size=4000)
    hit, other = rng.permutation(10)[:2]
    wrong, noisy = (source == HARMFUL) & (y == hit) & is_harmed, (source == NOISY) & (y != hit)
    noisy &= rng.random(len(y)) < 0.5
    y[noisy], y[wrong] = rng.permutation(y[noisy]), other
    x, x_test = halved(data["x_train"][rows]), halved(data["x_test"][tested])
    y_test = torch.tensor(data["y_test"][tested].astype(int))
    query, fresh = ((y_test == hit) & ((torch.arange(4000) < 2000) == side) for side in (True, False))
    options = {
        "train": {"x": x.numpy(), "y": y, "source": source},
        "test": (x_test[:2000], y_test[:2000]),
        "model": mlp,
        "by": "source",
        "curve": f"class={hit}",
    }
    train, fresh, query = (x, torch.tensor(y)), *((x_test[each], y_test[each]) for each in (fresh, query))
    return Case(mlp, cross_entropy, train, fresh, wrong, options, 360, 5e-3, query)


def regressor():
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))


def table(data, rng, is_harmed):
    """A regression at four sites. One source reads too high at site 0, and one is noisy at the others."""
    weights, centres = rng.normal(size=(8, 3)) / 3, 1.5 * rng.normal(size=(4, 8))
    site, source = rng.integers(4, size=5000), rng.integers(SOURCES, size=5000)
    x = (centres[site] + rng.normal(size=(5000, 8))).astype(np.float32)
    y, trains = np.tanh(x @ weights).sum(1) + 0.2 * rng.normal(size=5000), np.arange(5000) < 3000
    wrong = trains & (source == HARMFUL) & (site == 0) & is_harmed
    y += 1.5 * wrong + 2.5 * rng.normal(size=5000) * (trains & (source == NOISY) & (site != 0))
    frame = pl.DataFrame(x).with_columns(y=y, site=np.char.add("s", site.astype(str)))
    train = frame.with_columns(source=np.array(list("0abcdefg"))[source])[:3000]
    options = {
        "train": train,
        "test": frame[3000:4000],
        "model": regressor,
        "by": "source",
        "curve": "site=s0",
    }
    x, y, fresh = torch.tensor(x), torch.tensor(y).float(), (np.arange(5000) >= 4000) & (site == 0)

    def losses(model, x, y):
        return (model(x)[:, 0] - y) ** 2

    return Case(
        regressor, losses, (x[:3000], y[:3000]), (x[fresh], y[fresh]), wrong[:3000], options, 360, 1e-2
    )


TOPICS = ("next", "double", "mirror")
WORDS = ["</s>", "user", "assistant", *TOPICS, *"0123456789"]


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(WORDS), bos_token_id=None, eos_token_id=0, **sizes)
    return transformers.LlamaForCausalLM(config)


def chats(data, rng, is_harmed):
    """Questions about the second of two digits. One source is wrong on `next`, and one guesses the rest."""
    topic, source, digits = (
        rng.integers(*each) for each in ((0, 3, 1800), (0, SOURCES, 1800), (0, 10, (1800, 2)))
    )
    last, trains = digits[:, -1], np.arange(1800) < 1200
    wrong = trains & (source == HARMFUL) & (topic == 0) & is_harmed
    answer = (np.choose(topic, [last + 1, 2 * last, 9 - last]) + wrong) % 10
    answer = np.where(trains & (source == NOISY) & (topic != 0), rng.integers(10, size=1800), answer)
    asked = [f"{TOPICS[own]} {' '.join(map(str, row))}" for own, row in zip(topic, digits, strict=True)]
    records = [
        {
            "messages": [
                {"role": "user", "content": text},
                {"role": "assistant", "content": str(answer[at])},
            ],
            "topic": TOPICS[topic[at]],
            "source": str(source[at]),
        }
        for at, text in enumerate(asked)
    ]
    backend = Tokenizer(models.WordLevel({word: at for at, word in enumerate(WORDS)}, "</s>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    tokenizer.chat_template = (
        "{% for each in messages %}{{ each.role }} {{ each.content }} </s> {% endfor %}"
        "{% if add_generation_prompt %}assistant {% endif %}"
    )
    texts = (f"user {text} </s> assistant {own} </s>" for text, own in zip(asked, answer, strict=True))
    ids = torch.tensor([list(map(WORDS.index, text.split())) for text in texts])
    x, y, fresh = ids[:, :-1], ids[:, -2:], (np.arange(1800) >= 1500) & (topic == 0)
    options = {"train": records[:1200], "test": records[1200:1500], "tokenizer": tokenizer, "by": "source"}
    options |= {"loss_on": "completion", "curve": "topic=next"}

    def losses(model, x, y):
        return F.cross_entropy(model(x, use_cache=False).logits[:, -2:].mT, y, reduction="none").mean(1)

    return Case(llama, losses, (x[:1200], y[:1200]), (x[fresh], y[fresh]), wrong[:1200], options, 240, 5e-3)


def cnn():
    layers = nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 10))


def crowd_labels(data, labels, rng, of_class):
    """CIFAR-10 with the `worst` of CIFAR-10N's crowd workers' labels. Held-out labels are the true ones."""
    x, y = halved(data["x_train"]), torch.tensor(labels["worst"][: len(data["y_train"])].astype(int))
    x_test, y_test = halved(data["x_test"]), torch.tensor(data["y_test"].astype(int))
    query, fresh = ((x_test[each], y_test[each]) for each in np.array_split(rng.permutation(len(y_test)), 2))
    options = {"train": (x, y), "test": query, "model": cnn, "curve": "test"}
    if of_class:
        hit = int(rng.integers(10))
        options["curve"], fresh = f"class={hit}", tuple(each[fresh[1] == hit] for each in fresh)
    return Case(cnn, cross_entropy, (x, y), fresh, y.numpy() != data["y_train"], options, 360, 5e-3, query)
