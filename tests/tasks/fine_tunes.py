"""What the tests of fine-tuned models share."""

import json

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

import ontogeny

LETTERS = "abcdefgh"
PAD, UNKNOWN, START, END = range(4)
SIZE = 4 + 2 * len(LETTERS)


def tokenizer():
    """A piece for each letter."""
    pieces = ["<pad>", "<unk>", "<s>", "</s>", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    backend = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Whitespace(), decoders.WordPiece()
    backend.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", START), ("</s>", END)]
    )
    return transformers.PreTrainedTokenizerFast(
        model_input_names=["input_ids", "attention_mask"],
        tokenizer_object=backend,
        pad_token="<pad>",
        unk_token="<unk>",
        bos_token="<s>",
        eos_token="</s>",
    )


def words(rng, most=6):
    return ["".join(rng.choice(list(LETTERS), rng.integers(1, 4))) for _ in range(rng.integers(1, most))]


def bert(kind, seed, **settings):
    """The weights are large, so that a wrong logit shows in the loss."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return kind(transformers.BertConfig(vocab_size=SIZE, initializer_range=0.5, **sizes, **settings)).eval()


def save_run(folder, checkpoints):
    for step, model in enumerate(checkpoints):
        model.save_pretrained(folder / "run" / f"checkpoint-{step}")
    tokenizer().save_pretrained(folder / "run")


def save_adapter(folder, base, task_type, target):
    """Returns the model with the adapter."""
    import peft

    base.save_pretrained(folder / "base")
    config = peft.LoraConfig(r=2, target_modules=[target], task_type=task_type, init_lora_weights=False)
    model = peft.get_peft_model(type(base).from_pretrained(folder / "base"), config).eval()
    model.save_pretrained(folder / "run" / "checkpoint-1")
    tokenizer().save_pretrained(folder / "run")
    return model


def profile(folder, train, test, **options):
    for name, records in (("train", train), ("test", test)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    files = {name: folder / f"{name}.jsonl" for name in ("train", "test")}
    return ontogeny.profile(folder / "run", **files, progress=False, **options)


def losses(result):
    return np.array([each.test_loss for each in result.runs[0].checkpoints])


def transfer(count=40):
    rng = np.random.default_rng(5)
    texts = [" ".join(words(rng)) for _ in range(count)]
    return {"text": texts, "label": [int("a" in text) for text in texts]}
