"""Labels, columns and one-logit heads are read as transformers and datasets read them."""

from dataclasses import replace

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

import ontogeny
from ontogeny._data.examples import PAIR
from ontogeny._data.labelled.classes import Classes, read_names
from ontogeny._data.labelled.sources import read_split, read_whole
from ontogeny._data.labelled.tables import Columns
from ontogeny._tasks.labelled.classification import Classification
from tests import tiny
from tests.tasks.cases import losses, profile
from tests.tasks.test_labelled_setups import inputs_of, reader


def labelled(labels):
    return read_whole({"text": ["a"] * len(labels), "label": labels}, "--train", Columns())


def coded(codes, names):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=names))
    return datasets.Dataset.from_dict({"text": ["a"] * len(codes), "label": codes}, features=features)


def test_labels_may_differ_from_the_models_in_spelling():
    train = labelled(["not_toxic", "Toxic", "Not Toxic"])
    assert Classes.of_model(2, ["TOXIC", "NOT-TOXIC"], train).encode(train).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("label", "names"), [("A-", ["A", "B"]), ("1-2", ["12", "b"]), ("Us", ["US", "us"])])
def test_a_spelling_that_may_mean_another_class_is_refused(label, names):
    train = labelled([label, names[1]])
    with pytest.raises(ontogeny.InputError, match=f"the label '{label}' is not among"):
        Classes.of_model(2, names, train).encode(train)


@pytest.mark.parametrize("names", [None, ["Bad", "Fair", "Good"], ["one", "two", "three"]])
def test_held_out_rows_are_matched_with_a_class_label_by_name(tmp_path, names):
    coded([0, 1], ["good", "fair"]).to_parquet(tmp_path / "test.parquet")
    train = read_whole(coded([0, 1, 2], ["bad", "fair", "good"]), "--train", Columns())
    classes = Classes.of_model(3, names, train, by_name=False)
    assert list(classes.names) == (names or ["bad", "fair", "good"])
    for test in (
        read_whole(tmp_path / "test.parquet", "--test", Columns()),
        labelled(["good", "fair"]),
        labelled([2, 1]),
    ):
        assert classes.encode(test).tolist() == [2, 1]


def test_codes_are_not_taken_for_names_that_are_numbers():
    train = read_whole(coded([1, 2], ["1", "2", "3"]), "--train", Columns())
    assert Classes.of_model(3, ["1", "2", "3"], train, by_name=False).encode(train).tolist() == [1, 2]


@pytest.mark.parametrize(("own", "orders"), [(["POS", "NEG"], [[0, 1], [1, 0]]), (["NEG", "POS"], [[0, 1]])])
def test_codes_and_names_are_rivals_where_id2label_has_another_order(own, orders):
    model = reader(16)
    model.config.id2label = dict(enumerate(own))
    inputs = inputs_of(model, coded([0, 1] * 2, ["neg", "pos"]), tokenizer=tiny.tokenizer())
    tasks = [Classification.of(replace(inputs, setup=each)) for each in Classification.setups(inputs)]
    assert [task.targets(inputs.sources.labelled[0])[:2].tolist() for task in tasks] == orders


@pytest.mark.parametrize("given", ["", " , ", []])
def test_empty_labels_are_refused(given):
    with pytest.raises(ontogeny.InputError, match="--labels names no class"):
        read_names(given)


def test_a_data_frame_in_a_pair_is_matched_by_its_column_names():
    x, y = pd.DataFrame(np.arange(12.0).reshape(4, 3) ** 2, columns=["a", "b", "c"]), [0, 1, 0, 1]
    for train in ((x, y), x.assign(label=y)):
        for other in (
            x[["c", "a", "b"]],
            x[["b", "c", "a"]].rename(columns=str.upper),
            x.set_axis([0, 1, 2], axis=1),
        ):
            assert read_split(train, (other, y), "--train", Columns())[1].x.tolist() == x.to_numpy().tolist()
    with pytest.raises(ontogeny.InputError, match="there is no column 'c'"):
        read_split((x, y), (x.rename(columns={"c": "d"}), y), "--train", Columns())


def test_both_texts_of_a_usual_pair_are_read():
    table = {"sentence": ["It is."] * 4, "question": ["Is it?"] * 4, "label": [0, 1] * 2}
    assert read_whole(table, "--train", Columns(has_model=True)).x[0] == f"Is it?{PAIR}It is."


def test_images_of_mixed_modes_in_a_data_set_keep_their_colours():
    red = Image.new("RGB", (4, 4), "red")
    items = [{"image": red.convert(mode), "label": row % 2} for row, mode in enumerate(["P", "RGB", "RGBA"])]
    assert read_whole(items, "--train", Columns()).x[:, 0, 0].tolist() == [[255, 0, 0]] * 3


@pytest.mark.parametrize(
    ("marks", "labels", "loss"),
    [
        ({"sentence_transformers": {}}, [0, 1], binary_cross_entropy_with_logits),
        ({"sentence_transformers": {}}, [0.2, 0.9], binary_cross_entropy_with_logits),
        ({"sentence_transformers": {}}, [-3.0, 4.5], mse_loss),
        ({}, [0, 1], binary_cross_entropy_with_logits),
        ({}, [0.2, 0.9], mse_loss),
        ({"problem_type": "regression"}, [0, 1], mse_loss),
    ],
)
def test_one_logit_is_scored_by_the_loss_that_trained_it(tmp_path, marks, labels, loss):
    config = reader(16).config
    config.num_labels = 1
    model, tokenizer = transformers.BertForSequenceClassification(config).eval(), tiny.tokenizer()
    # transformers writes the problem_type only once the model has seen labels.
    for step, known in enumerate(({key: marks[key] for key in marks if key != "problem_type"}, marks)):
        model.config.update(known)
        model.save_pretrained(tmp_path / f"checkpoint-{step}")
    data = {"text": [tiny.TEXT[row : row + 9] for row in range(20)], "label": labels * 10}
    logits = model(torch.tensor(tokenizer(data["text"]).input_ids)).logits[:, 0]
    report = profile(tmp_path, train=data, test=data, tokenizer=tokenizer, only="overfitting")
    assert losses(report)[-1] == pytest.approx(
        loss(logits, torch.tensor(data["label"]).float()).item(), rel=1e-4
    )


@pytest.mark.parametrize("held_out", ["validation", "val"])
def test_a_folder_of_images_is_judged_on_its_validation_set_before_its_test_set(tmp_path, held_out):
    for split in ("train", "test", held_out):
        (tmp_path / split / "cat").mkdir(parents=True)
        Image.new("L", (4, 4)).save(tmp_path / split / "cat/0.png")
    assert read_split(tmp_path, None, "--train", Columns())[1].name == str(tmp_path / held_out)


def test_codes_of_other_names_are_other_classes():
    train, other = (
        read_whole(coded([0, 1], names), "--train", Columns()) for names in (["no", "yes"], ["a", "b"])
    )
    classes = Classes.of_model(2, None, train)
    assert classes.knows(train) and not classes.knows(other)
