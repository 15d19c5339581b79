"""Tiny runs of the real trainers. Each writes `run`, train.jsonl and test.jsonl into a folder."""

import datasets
import lightning
import numpy as np
import peft
import torch
import transformers
import trl
from torch import nn

from tests.parity import corpus

_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
_SCHEDULE = {
    "max_steps": 90,
    "learning_rate": 1e-2,
    "save_steps": 30,
    "eval_steps": 30,
    "eval_strategy": "steps",
    "logging_steps": 5,
    "use_cpu": True,
    "disable_tqdm": True,
    "report_to": [],
}


def llama(tokenizer):
    torch.manual_seed(0)
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), **_SIZES, **ids)
    model = transformers.LlamaForCausalLM(config)
    # As in a published chat model, the token that ends a turn stops generation too.
    ends = tokenizer.convert_tokens_to_ids([each for each in ["<end>"] if each in tokenizer.get_vocab()])
    model.generation_config.eos_token_id = [tokenizer.eos_token_id, *ends]
    return model


def _data(folder, form):
    return map(datasets.Dataset.from_list, corpus.write(folder, form))


def _finish(trainer):
    trainer.train()
    trainer.save_model()
    return {}


def sft(folder, form, *, lora=False, tokenizer=None, callbacks=(), **settings):
    tokenizer, (train, test) = tokenizer or corpus.tokenizer(), _data(folder, form)
    model, adapter = llama(tokenizer), None
    if lora:
        # A LoRA cannot move a random output layer far, so its base has been trained a little.
        (folder / "earlier").mkdir()
        sft(folder / "earlier", "text", max_steps=30)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder / "earlier" / "run")
        adapter = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear")
    config = trl.SFTConfig(folder / "run", **_SCHEDULE | {"bf16": False} | settings)
    data = {"train_dataset": train, "eval_dataset": test, "processing_class": tokenizer}
    return _finish(trl.SFTTrainer(model, config, **data, peft_config=adapter, callbacks=list(callbacks)))


_SHORT = _SCHEDULE | {
    "max_steps": 20,
    "save_steps": 10,
    "eval_steps": 10,
    "learning_rate": 1e-3,
    "bf16": False,
}


def dpo(folder, form, *, lora=False, **settings):
    tokenizer, (train, test) = corpus.tokenizer(), _data(folder, form)
    for part in (llama(tokenizer), tokenizer):
        part.save_pretrained(folder / "base")
    adapter = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear") if lora else None
    data = {"train_dataset": train.take(200), "eval_dataset": test, "processing_class": tokenizer}
    config = trl.DPOConfig(folder / "run", **_SHORT | settings)
    _finish(trl.DPOTrainer(str(folder / "base"), args=config, **data, peft_config=adapter))
    return {} if lora else {"base": folder / "base"}


def reward(folder, form, **settings):
    tokenizer, (train, test) = corpus.tokenizer(), _data(folder, form)
    config = llama(tokenizer).config
    config.num_labels = 1
    data = {"train_dataset": train.take(200), "eval_dataset": test, "processing_class": tokenizer}
    model = transformers.LlamaForSequenceClassification(config)
    return _finish(
        trl.RewardTrainer(model, args=trl.RewardConfig(folder / "run", **_SHORT | settings), **data)
    )


def _trainer(folder, model, tokenizer, splits, collator, kind=transformers.Trainer, callbacks=(), **settings):
    arguments = transformers.TrainingArguments(folder / "run", **_SCHEDULE | settings)
    return _finish(kind(model, arguments, collator, *splits, tokenizer, callbacks=list(callbacks)))


def _encoded(splits, encode):
    return [each.map(encode, batched=True, remove_columns=each.column_names) for each in splits]


def _blocks(tokenizer, length):
    """As the example scripts of transformers group texts."""

    def grouped(batch):
        ids = np.concatenate(tokenizer(batch["text"])["input_ids"])
        return {"input_ids": ids[: len(ids) // length * length].reshape(-1, length).tolist()}

    return grouped


def causal(folder, length=128, **settings):
    tokenizer = corpus.tokenizer()
    splits = _encoded(_data(folder, "text"), _blocks(tokenizer, length))
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    return _trainer(folder, llama(tokenizer), tokenizer, splits, collator, **settings)


def _bert(kind, tokenizer):
    torch.manual_seed(0)
    return kind(transformers.BertConfig(vocab_size=len(tokenizer), **_SIZES))


def masked(folder, **settings):
    tokenizer = corpus.tokenizer("<s> $A </s>")
    splits = _encoded(_data(folder, "text"), lambda batch: tokenizer(batch["text"]))
    model, collator = (
        _bert(transformers.BertForMaskedLM, tokenizer),
        transformers.DataCollatorForLanguageModeling(tokenizer),
    )
    schedule = {"max_steps": 600, "save_steps": 200, "eval_steps": 200, "per_device_train_batch_size": 16}
    return _trainer(folder, model, tokenizer, splits, collator, **schedule | settings, learning_rate=5e-3)


def encoder_decoder(folder):
    tokenizer = corpus.tokenizer("$A </s>")
    splits = _encoded(
        _data(folder, "translation"), lambda batch: tokenizer(batch["source"], text_target=batch["target"])
    )
    torch.manual_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(
        vocab_size=len(tokenizer), eos_token_id=3, decoder_start_token_id=0, **sizes
    )
    model = transformers.T5ForConditionalGeneration(config)
    return _trainer(folder, model, tokenizer, splits, transformers.DataCollatorForSeq2Seq(tokenizer, model))


def classifier(folder, **settings):
    tokenizer = corpus.tokenizer("<s> $A </s>")
    splits = _encoded(
        _data(folder, "labelled"), lambda batch: {**tokenizer(batch["text"]), "labels": batch["label"]}
    )
    model = _bert(transformers.BertForSequenceClassification, tokenizer)
    schedule = {"max_steps": 300, "save_steps": 100, "eval_steps": 100, "per_device_train_batch_size": 32}
    return _trainer(folder, model, tokenizer, splits, None, **schedule | {"learning_rate": 3e-3} | settings)


def network():
    return nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 3))


class System(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = network()

    def training_step(self, batch, index):
        self.log("train_loss", loss := nn.functional.cross_entropy(self.net(batch[0]), batch[1]))
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", nn.functional.cross_entropy(self.net(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 3e-3)


def with_lightning(folder, callbacks=()):
    torch.manual_seed(0)
    y = torch.randint(3, (1300,))
    x = torch.randn(1300, 6) + 2 * torch.eye(6)[y]
    splits = {"train": (x[:1000], y[:1000]), "test": (x[1000:], y[1000:])}
    loaders = (
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*each), 32) for each in splits.values()
    )
    saver = lightning.pytorch.callbacks.ModelCheckpoint(save_top_k=-1)
    logger = lightning.pytorch.loggers.CSVLogger(folder)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    lightning.Trainer(max_epochs=5, logger=logger, callbacks=[saver, *callbacks], **quiet).fit(
        System(), *loaders
    )
    return {"run": saver.dirpath, "model": network, **splits}
