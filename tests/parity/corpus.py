"""A small language with records of many lengths, in each of the forms that trainers take."""

import json
from functools import partial

import numpy as np
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

WORDS = [f"w{number}" for number in range(40)]
_ROLES = ["system", "user", "assistant", "human", "gpt"]
TEMPLATE = (
    "{{ bos_token }} {% for m in messages %}<turn> {{ m.role }} {% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }} <end> {% endgeneration %}{% else %}{{ m.content }} <end> {% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<turn> assistant {% endif %}"
)


def tokenizer(frame="<s> $A"):
    special = ["<pad>", "<unk>", "<s>", "</s>", "<mask>", "<turn>", "<end>"]
    vocabulary = {word: at for at, word in enumerate([*special, *_ROLES, "?", *WORDS])}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece()
    backend.add_special_tokens(special)
    backend.post_processor = processors.TemplateProcessing(frame, special_tokens=[("<s>", 2), ("</s>", 3)])
    names = dict(
        zip(("pad_token", "unk_token", "bos_token", "eos_token", "mask_token"), special, strict=False)
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        chat_template=TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
        **names,
    )


def _walk(rng, first, count, noise):
    """Each word mostly follows from the one before it."""
    places = [first]
    for _ in range(count - 1):
        places.append(rng.integers(len(WORDS)) if rng.random() < noise else (7 * places[-1] + 3) % len(WORDS))
    return " ".join(WORDS[at] for at in places)


def exchanges(count, seed, longest=24):
    """Questions are harder to predict than answers, so that the choice of targets shows in the loss."""
    rng = np.random.default_rng(seed)
    for first in rng.integers(len(WORDS), size=count):
        yield (
            _walk(rng, first, rng.integers(3, longest), 0.8) + " ?",
            _walk(rng, first, rng.integers(3, longest), 0.2),
        )


def _turns(question, answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def _sides(question, answer, form):
    """The worse answer has a few common words. About one pair in five is labelled wrongly.

    The two differ from their first token on, or truncation would leave ties, which TRL decides by rounding.
    """
    worse = " ".join(["?", *(word[:2] for word in question.split()[1:-1])])
    order = (worse, answer) if len(question + answer) % 5 == 0 else (answer, worse)
    return dict(zip(("chosen", "rejected"), map(form, order), strict=True))


FORMS = {
    "messages": lambda q, a: {"messages": _turns(q, a)},
    "sharegpt": lambda q, a: {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]},
    "pair": lambda q, a: {"prompt": q, "completion": f" {a}"},
    "pair of chats": lambda q, a: {"prompt": _turns(q, a)[:1], "completion": _turns(q, a)[1:]},
    "preference": lambda q, a: {"prompt": q} | _sides(q, a, lambda each: f" {each}"),
    "preference without prompt": lambda q, a: _sides(q, a, lambda each: f"{q} {each}"),
    "preference of chats": lambda q, a: (
        {"prompt": _turns(q, a)[:1]} | _sides(q, a, lambda each: _turns(q, each)[1:])
    ),
    "preference of whole chats": lambda q, a: {"margin": len(q) % 3 / 4} | _sides(q, a, partial(_turns, q)),
    "text": lambda q, a: {"text": f"{q} {a}"},
    "body": lambda q, a: {"body": f"{q} {a}"},
    "translation": lambda q, a: {"source": a, "target": a.partition(" ")[2]},
    "labelled": lambda q, a: {"text": q, "label": int(WORDS.index(q.split()[0]) % 2)},
}


def write(folder, form):
    """The training and the held-out records, which are also saved as train.jsonl and test.jsonl."""
    splits = []
    for seed, (name, count) in enumerate({"train": 1000, "test": 160}.items()):
        splits.append([FORMS[form](*each) for each in exchanges(count, seed)])
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in splits[-1]))
    return splits
