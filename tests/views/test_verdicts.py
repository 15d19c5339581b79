"""A profile's sections agree with its diagnosis, and leave out what tells this user nothing."""

import json

import pytest

import ontogeny
from ontogeny._commands.profile.view import sections
from ontogeny._profiler.schema import ProfileResult
from ontogeny._schema.held_out import HeldOutScore
from ontogeny._views.diagnosis import evidence_for, findings_of
from ontogeny._views.scores import headline
from tests.test_formats import FORMATS


def classifier(*findings, **changes):
    """A saved run whose held-out loss rose after step 10. A finding is a code, a severity and a subject."""
    saved = ontogeny.load(FORMATS / "result-1" / "classifier").to_dict()
    saved["against"], saved["summary"]["against"], run = [], None, saved["runs"][0]
    for question, fields in changes.items():
        run[question] = (run[question] or {}) | fields
    told = {"run": run["name"], "step": 10, "message": "It happened.", "remedy": "Fix it."}
    keys = ("code", "severity", "subject")
    saved["diagnosis"] = [dict(zip(keys, each, strict=True)) | told for each in findings]
    return saved


def text_of(saved, title=""):
    found = [each for each in sections(ProfileResult.model_validate(saved)) if title in each.title]
    return " ".join(part for each in found for part in each.parts if isinstance(part, str))


def printed(saved):
    return str(ontogeny.Report(ProfileResult.model_validate(saved)))


def test_the_headline_names_the_causes_before_it_recommends_anything():
    saved = classifier(*[(code, "problem", "test") for code in ("learning_rate", "instability", "leakage")])
    saved["diagnosis"][1]["caused_by"], saved["diagnosis"][2]["ignored"] = "learning_rate", True
    assert printed(saved).startswith("Found a problem: the learning rate. The best of this faulty run is")
    cautious = printed(classifier(("label_noise", "caution", "train")))
    assert cautious.startswith("Keep checkpoint 10. But first read the caution about wrong labels.")


@pytest.mark.parametrize(
    ("finding", "told"),
    [
        (("overfitting", "problem", "test"), "overfitting. Keep checkpoint 10: its held-out loss is"),
        (("shortcut", "problem", "class=1"), "The model's score is probably too good."),
        (("forgetting", "problem", "eval:code"), "That score alone would hide the problem."),
    ],
)
def test_the_headline_says_whether_the_kept_checkpoint_has_the_problem(finding, told):
    assert told in printed(classifier(finding, keep={"metric": "loss"})).splitlines()[0]


def test_a_run_that_learned_nothing_has_its_cause_in_the_headline():
    found = ("learning_rate", "problem"), ("no_better_than_baseline", "problem"), ("still_improving", "note")
    baseline = {"name": "class frequencies", "loss": 0.7, "score": 0.7, "beaten": False}
    saved = classifier(*((*each, "test") for each in found), baseline=baseline, keep={"metric": "loss"})
    for symptom in saved["diagnosis"][1:]:
        symptom["caused_by"] = "learning_rate"
    assert (
        printed(saved)
        .splitlines()[0]
        .endswith("the baseline's is 0.7. The likely cause is the learning rate.")
    )
    assert "these findings in the report: no_better_than_baseline." in printed(saved)


@pytest.mark.parametrize(
    ("code", "severity", "named"),
    [("overfitting", "problem", True), ("overfitting", "caution", False), ("instability", "problem", False)],
)
def test_only_the_diagnosis_says_that_overfitting_did_harm(code, severity, named):
    told = text_of(classifier((code, severity, "test")), "overfitting")
    assert "higher than at step 10" in told and ("Overfitting did harm" in told) == named


@pytest.mark.parametrize("subject", ["test", "site=north"])
def test_no_section_denies_overfitting_that_the_log_or_a_group_shows(subject):
    clean = {"overfitting": {"verdict": "none"}}
    assert "no sign of overfitting" in text_of(classifier(**clean))
    assert "no sign of overfitting" not in text_of(classifier(("overfitting", "problem", subject), **clean))


def test_the_label_audit_gives_no_second_verdict():
    unsure = {"overfitting": {"noise_rate": {"mean": 0.2, "interval": (0, 0.4)}}}
    doubt = "Cannot tell how many training labels"
    assert doubt in text_of(classifier(**unsure))
    assert doubt not in text_of(classifier(("label_noise", "caution", "train"), **unsure))


def test_one_runs_finding_does_not_stand_in_anothers_section():
    saved = classifier(("overfitting", "problem", "test"), ("instability", "problem", "test"))
    saved["runs"].append(saved["runs"][0] | {"name": "other"})
    saved["diagnosis"][0]["run"] = "other"
    found = sections(result := ProfileResult.model_validate(saved))
    assert found[evidence_for(findings_of(result)[0][1], found)].title == "The runs side by side"
    assert [row[1] for row in found[0].parts[0].rows] == ["worse, other cause", "harmful"]


def test_what_to_ship_starts_with_the_problem():
    score = {"metric": "loss", "score": {"mean": 0.5, "interval": (0.4, 0.6)}}
    told = text_of(classifier(("recitation", "problem", "train[3]"), keep=score), "What to ship")
    assert told.startswith("Found a problem: memorised training text.")


def test_a_tables_owner_hears_of_unmeasurable_orders_only_on_request():
    saved = classifier()
    assert saved["runs"][0]["order"]["status"] == "undecided"
    saved["provenance"]["settings"]["only"] = None
    assert "learned when" not in printed(saved) + text_of(saved)
    saved["provenance"]["settings"]["only"] = ["order"]
    assert "learned when" in printed(saved) and "learned when" in text_of(saved)


def test_each_check_that_did_not_run_stands_beside_its_own_reason():
    unchecked = [{"code": "overfitting", "reason": "Too few."}, {"code": "leakage", "reason": "No data."}]
    told = printed(classifier() | {"checked": ["instability"], "unchecked": unchecked})
    assert "No problem was found, but overfitting could not be checked." in told
    assert "Not checked: overfitting. Too few." in told and "Not checked: leakage. No data." in told


def test_the_terminal_shows_the_score_at_each_of_a_few_steps():
    saved = classifier()
    saved["runs"][0]["curves"][0]["value"] = [1.0, 1.0, 0.5]
    steps = " ".join(str(each["step"]) for each in saved["runs"][0]["checkpoints"])
    assert f"Step {steps} Held-out loss (nats) 1.00 1.00 0.500" in " ".join(printed(saved).split())


def test_rows_are_never_said_to_count_as_none():
    saved = json.loads((FORMATS / "result-1" / "classifier" / "report.json").read_text())["runs"][0]["trust"]
    fields = {name: value for name, value in saved.items() if name in HeldOutScore.model_fields}
    doubt = {"effective_rows": 0.3, "reliable": False, "reason": "It drifts.", "remedy": "Hold out more."}
    assert headline(HeldOutScore(**fields | doubt))[1:] == [
        "The interval is not reliable. It drifts. Hold out more."
    ]


@pytest.mark.parametrize("is_leaky", [False, True])
def test_a_leaky_split_gets_no_guarantee(is_leaky):
    result = ProfileResult.model_validate(classifier(*[("leakage", "problem", "test")] * is_leaky))
    assert ("Upper bounds on the error rate" in str(sections(result))) != is_leaky
