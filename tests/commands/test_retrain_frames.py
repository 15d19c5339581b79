"""Recipes that select columns by name."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import ontogeny

QUICK = {"vary": "size", "sizes": "40,150", "repeats": 3, "progress": False}


@pytest.fixture
def customers():
    """Only the plan tells the label, and a missing plan tells it too."""
    rng = np.random.default_rng(0)
    plan = pd.Series(rng.choice(np.array(["basic", "pro", None]), 240))
    age = np.where(rng.random(240) < 0.2, np.nan, rng.normal(40, 9, 240).round(3))
    return pd.DataFrame(
        {"id": range(240), "age": age, "plan": plan, "visits": rng.poisson(3, 240), "label": plan != "basic"}
    ).astype({"label": int})


def pipeline(words=("plan",)):
    encoded = OneHotEncoder(handle_unknown="ignore"), words if callable(words) else list(words)
    return make_pipeline(
        make_column_transformer(encoded, (SimpleImputer(), ["age"])), DecisionTreeClassifier()
    )


def recording(got, model):
    def fit(x, y, seed):
        fitted = model().fit(x, y)
        got.append(x)
        return fitted

    return fit


@pytest.mark.parametrize("form", ["csv", "parquet", "frame", "nullable", "pair"])
def test_a_pipeline_gets_the_columns_as_pandas_reads_them(customers, form, tmp_path):
    customers.to_csv(tmp_path / "t.csv", index=False, na_rep="NaN")
    customers.to_parquet(tmp_path / "t.parquet")
    inputs, got = customers[["age", "plan", "visits"]], []
    given = {"frame": customers, "pair": (inputs, customers["label"])}
    given["nullable"] = customers.astype({"age": "Float64", "plan": "category"})
    report = ontogeny.retrain(
        recording(got, pipeline), train=given.get(form, tmp_path / f"t.{form}"), **QUICK
    )
    expected = given["nullable"][inputs.columns] if form == "nullable" else inputs
    assert got[-1].dtypes.equals(expected.dtypes) and got[-1].isna().any().tolist() == [True, True, False]
    assert got[-1].merge(expected.drop_duplicates()).equals(got[-1])
    assert report.retrain.baseline.beaten and report.warnings == ()


def test_held_out_rows_may_have_other_categories_and_another_order(customers):
    train, test = (part.astype({"plan": "category"}) for part in (customers[:180], customers[180:]))
    test = test.assign(plan=test["plan"].cat.add_categories("new")).iloc[:, ::-1]
    by_type = pipeline(make_column_selector(dtype_include="category"))
    assert ontogeny.retrain(by_type, train=train, test=test, **QUICK).retrain.baseline.beaten


def test_a_table_of_numbers_stays_an_array_unless_the_recipe_wants_names(customers):
    table, got = customers.assign(plan=customers["label"]).fillna(0), []
    ontogeny.retrain(recording(got, DecisionTreeClassifier), train=table, **QUICK)
    assert {(type(x), x.dtype.name) for x in got} == {(np.ndarray, "float32")}
    for recipe in (pipeline(), recording(got, pipeline)):
        assert ontogeny.retrain(recipe, train=table, **QUICK).retrain.baseline.beaten


def test_another_cell_is_another_fit_and_rows_are_shown_by_their_cells(customers, tmp_path):
    options = {"vary": "subsets", "repeats": 12, "progress": False, "cache": tmp_path}
    assert ontogeny.retrain(pipeline(), train=customers, **options).retrain.baseline.beaten
    shuffled = customers.assign(plan=customers["plan"].to_numpy()[::-1])
    report = ontogeny.retrain(pipeline(), train=shuffled, **options)
    assert not report.retrain.baseline.beaten and ", plan " in str(report.to_dict())


def test_a_recipe_that_fails_is_told_what_it_got(customers, tmp_path):
    with pytest.raises(ontogeny.InputError, match=r"data frame with the columns 'age' \(float64\), 'plan'"):
        ontogeny.retrain(LogisticRegression(), train=customers, **QUICK)
    customers.astype({"age": object}).assign(age=["4o", *customers["age"][1:]]).to_csv(
        tmp_path / "t.csv", index=False
    )
    with pytest.raises(ontogeny.InputError, match="line 2: 'age' holds '4o'"):
        ontogeny.retrain(pipeline(), train=tmp_path / "t.csv", **QUICK)
