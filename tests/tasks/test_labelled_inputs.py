"""Each form of labelled data, against the model's own loss on it."""

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from PIL import Image
from torch import nn
from torch.nn.functional import cross_entropy

import ontogeny
from tests import tiny
from tests.classifiers import Planted, planted_run, profiled, record, rows
from tests.cli.run import invoke, refusal


def last_loss(report):
    return report.runs[0].checkpoints[-1].test_loss


def test_arrays_tables_and_data_sets_give_one_result(tmp_path):
    rng = np.random.default_rng(0)
    parts = {"train": rows(60, rng), "test": rows(40, rng)}
    run, (x, y) = planted_run(tmp_path / "run", [(1, 0.5)]), parts["test"]
    np.savez(
        tmp_path / "all.npz",
        **{
            f"{name}_{part}": each
            for part, pair in parts.items()
            for name, each in zip("xy", pair, strict=True)
        },
    )
    for part, (inputs, labels) in parts.items():
        frame = (
            pl.DataFrame(inputs, schema=list("abcdef"))
            .with_columns(Class=np.array(["no", "yes"])[labels])
            .with_row_index("id")
        )
        frame.select(frame.columns[:: -1 if part == "test" else 1]).write_csv(
            tmp_path / f"{part}.csv", separator=";", decimal_comma=True
        )
    forms = [
        parts,
        {"train": tmp_path / "all.npz"},
        {"train": tmp_path / "train.csv", "test": tmp_path / "test.csv", "labels": "no,yes"},
        {part: torch.utils.data.TensorDataset(*map(torch.tensor, pair)) for part, pair in parts.items()},
        {part: (inputs.astype(float), np.eye(2)[labels]) for part, (inputs, labels) in parts.items()},
        {part: (inputs, 2 * labels - 1) for part, (inputs, labels) in parts.items()},
    ]
    expected = cross_entropy(Planted().with_gains(1, 0.5)(torch.tensor(x)), torch.tensor(y)).item()
    assert [last_loss(profiled(run, **form, only="trust")) for form in forms] == pytest.approx(
        [expected] * 6, abs=1e-5
    )
    softmax = profiled(run, **parts, only="trust", forward=lambda model, batch: model(batch).softmax(1))
    assert last_loss(softmax) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_a_text_classifier_uses_its_own_label_map_and_needs_no_padding(tmp_path, kind):
    torch.manual_seed(0)
    names, tokenizer = ["spam", "<b>ham</b>", "eggs"], tiny.tokenizer()
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=32,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=12,
        initializer_range=0.5,
        id2label=dict(enumerate(names)),
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    ontogeny.Recorder(tmp_path / "run", tokenizer=tokenizer).record(model, 5)
    texts = [tiny.TEXT[20 * index :][: (1, 3, 9, 40)[index % 4]] + "." for index in range(40)]
    labels = np.arange(40) % 2
    pl.DataFrame({"sentence": texts, "label": np.array(names)[labels]}).write_csv(tmp_path / "test.csv")
    train = {"sentence": texts[:9], "label": names * 3}
    report = ontogeny.profile(
        tmp_path / "run", train=train, test=tmp_path / "test.csv", out=tmp_path / "out", progress=False
    )
    with torch.no_grad():
        logits = torch.cat([model(torch.tensor([tokenizer(text).input_ids[:12]])).logits for text in texts])
    assert last_loss(report) == pytest.approx(cross_entropy(logits, torch.tensor(labels)).item(), abs=1e-4)
    assert report.runs[0].order.status == "skipped" and report.runs[0].trust.leaks[0].exact_rows >= 9
    assert "<b>ham" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    with pytest.raises(ontogeny.InputError, match="row 1: the label 'toast' is not among the classes"):
        ontogeny.profile(
            tmp_path / "run", train=train, test={"sentence": texts[:4], "label": ["spam", "toast"] * 2}
        )


@pytest.fixture
def images(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(60, 8, 8, 3), dtype=np.uint8)
    for index, image in enumerate(pixels):
        (tmp_path / "images" / "abc"[index // 20]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "images" / "abc"[index // 20] / f"{index:02d}.png")
    (tmp_path / "images/a/.DS_Store").write_bytes(b"\0")
    return pixels, np.arange(60) // 20


def test_images_in_folders_and_arrays_are_scaled_as_the_report_says(tmp_path, images):
    def build():
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3))

    model, batch = build(), torch.tensor(images[0]).permute(0, 3, 1, 2) / 255
    run = record(tmp_path / "run", [model])
    for data in (tmp_path / "images", images, (images[0].transpose(0, 3, 1, 2), images[1])):
        report = profiled(run, build, train=data, test=data, out=tmp_path / "out")
        assert last_loss(report) == pytest.approx(
            cross_entropy(model(batch), torch.tensor(images[1])).item(), abs=1e-5
        )
        assert (
            "divided by 255, channels first" in report.data.preprocessing
            and report.warnings[0].code == "default_scaling"
        )
        assert (
            len(report.runs[0].order.gallery[2].thumbnails) == 3
            and report.runs[0].trust.leaks[0].exact_rows == 60
        )
    own = profiled(
        run,
        build,
        train=images,
        test=images,
        transform=lambda image: np.array(image).transpose(2, 0, 1) / 50,
        only="trust",
    )
    assert last_loss(own) == pytest.approx(
        cross_entropy(model(batch * 5.1), torch.tensor(images[1])).item(), abs=1e-5
    )


def test_an_image_model_gets_its_own_processor(tmp_path, images):
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        image_size=80,
        patch_size=40,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        initializer_range=0.3,
        id2label=dict(enumerate("cab")),
    )
    model = transformers.ViTForImageClassification(config).eval()
    kind = getattr(transformers, "ViTImageProcessorPil", None) or transformers.ViTImageProcessor
    processor = kind(size={"height": 80, "width": 80}, image_mean=[0.2] * 3)
    model.save_pretrained(tmp_path / "run"), processor.save_pretrained(tmp_path / "run")
    report = ontogeny.profile(
        tmp_path / "run", train=tmp_path / "images", test=tmp_path / "images", progress=False
    )
    expected = model(
        **processor(list(images[0]), return_tensors="pt"), labels=torch.tensor((images[1] + 1) % 3)
    ).loss.item()
    assert last_loss(report) == pytest.approx(expected, abs=1e-4) and report.runs[0].order.clones


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c,d,e,f,label\n" + "1,2,3,4,5,6,cat\n1,2,3,4,5,6,dog\n" * 5, "--labels cat,dog"),
        (
            "a,b,c,d,e,f,label\n" + "1,2,3,4,5,6,1\n1,2,3,4,5,6,2\n" * 5,
            "the label '2' is not among the classes",
        ),
        ("a,b,label\n" + "1,2,0\n1,2,1\n" * 5, "The inputs were the columns a, b."),
        ("a,b,label\n" + "1,x,0\n" * 10, "column 'b' holds no numbers"),
        ("a,b,c\n" + "1,2,0\n" * 10, "Give --label-column one of: 'a', 'b', 'c'"),
    ],
)
def test_a_table_that_does_not_suit_the_model_is_refused(tmp_path, content, message):
    (tmp_path / "t.csv").write_text(content)
    (tmp_path / "model.py").write_text("from tests.classifiers import Planted as build\n")
    run = planted_run(tmp_path / "run", [(1,)])
    result = invoke(
        "profile",
        run,
        train=tmp_path / "t.csv",
        model=f"{tmp_path}/model.py:build",
        task="classification",
        out=tmp_path / "out",
    )
    assert message in refusal(result)


def test_a_checkpoint_with_nan_weights_is_never_kept(tmp_path):
    rng = np.random.default_rng(0)
    run = planted_run(tmp_path, [(np.nan,), (0.5,), (1,), (np.nan, 1)])
    result = profiled(run, train=rows(200, rng), test=rows(400, rng)).runs[0]
    assert [each.status for each in result.checkpoints] == ["non_finite", "ok", "ok", "non_finite"]
    assert result.keep.step == 20 and result.features.score[0] is None
