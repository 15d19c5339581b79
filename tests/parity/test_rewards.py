"""A run of TRL's GRPOTrainer is profiled with the reward function that trained it."""

import pytest
import torch
import transformers

import ontogeny

trl = pytest.importorskip("trl")
import datasets  # noqa: E402

from tests.parity import corpus, trainers  # noqa: E402

pytestmark = pytest.mark.long


def low_words(prompts, completions, completion_ids, below, trainer_state, **columns):
    words = [each[0]["content"].split() for each in completions]
    return [
        sum(word in corpus.WORDS[:most] for word in own) / 6 for own, most in zip(words, below, strict=True)
    ]


def test_a_grpo_run_is_judged_by_its_own_reward(tmp_path):
    tokenizer = corpus.tokenizer()
    train, test = (
        [
            {"prompt": [{"role": "user", "content": asked}], "below": 10}
            for asked, _ in corpus.exchanges(count, seed, 8)
        ]
        for seed, count in enumerate((100, 40))
    )
    settings = {"max_steps": 24, "save_steps": 8, "learning_rate": 1e-2, "max_completion_length": 6}
    settings |= {"per_device_train_batch_size": 16, "num_generations": 8, "logging_steps": 4, "bf16": False}
    config = trl.GRPOConfig(tmp_path, **settings, use_cpu=True, disable_tqdm=True, report_to=[])
    data = datasets.Dataset.from_list(train)
    trl.GRPOTrainer(trainers.llama(tokenizer), low_words, config, data, processing_class=tokenizer).train()

    report = ontogeny.profile(tmp_path, train=train, test=test, reward=low_words, progress=False)
    (run,) = report.runs
    for checkpoint, score in zip(run.checkpoints, run.generation.score, strict=True):
        model, completions = transformers.AutoModelForCausalLM.from_pretrained(checkpoint.path), []
        for record in test:
            ids = torch.tensor(
                [tokenizer.apply_chat_template(record["prompt"], add_generation_prompt=True)["input_ids"]]
            )
            answer = model.generate(ids, max_new_tokens=6, do_sample=False)[0, ids.shape[1] :]
            completions.append([{"content": tokenizer.decode(answer, skip_special_tokens=True)}])
        assert score == pytest.approx(sum(low_words(None, completions, None, [10] * 40, None)) / 40)
    assert run.keep.metric == "reward" and run.generation.max_new_tokens == 6
    assert not [each for each in report.diagnosis if each.severity == "problem"] and not report.warnings
