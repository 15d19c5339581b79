import json

import numpy as np
import pytest

import ontogeny


def items(seed, *, weak=0.0, tied=False):
    rng = np.random.default_rng(seed)
    tags = rng.random((800, 12)).argsort(axis=1)[:, :3]
    if tied:
        tags[:200, 1] = tags[:200, 0] ^ 1
    failed = (rng.random(800) < 0.1) | ((tags == 5).any(axis=1) & (rng.random(800) < weak))
    return {"passed": ~failed, "skills": ["; ".join(f"s{tag}" for tag in row) for row in tags]}, tags


def test_a_planted_weak_skill_is_found_and_counted_rightly(tmp_path):
    table, tags = items(0, weak=0.5)
    report = ontogeny.skills(table, out=tmp_path)
    answer, has = report.skills, lambda tag: (tags == tag).any(axis=1)
    assert [skill.name for skill in answer.skills if skill.weak] == ["s5"]
    assert answer.skills[0].competence == pytest.approx(table["passed"][has(5)].mean())
    pair = next(each for each in answer.tuples if each.name == "s1 + s2")
    assert (pair.items, pair.competence) == ((has(1) & has(2)).sum(), table["passed"][has(1) & has(2)].mean())
    assert all(point.observed <= point.bound for point in answer.curve)
    assert ontogeny.load(tmp_path) == report


def test_independent_tags_and_equal_skills_stay_quiet_and_tied_tags_do_not():
    answers = [ontogeny.skills(items(seed)[0]).skills for seed in range(12)]
    assert sum(any(skill.weak for skill in answer.skills) for answer in answers) <= 2
    assert 0.25 < np.mean([answer.independence.p_value for answer in answers]) < 0.75
    assert not ontogeny.skills(items(0, tied=True)[0]).skills.independence.plausible


@pytest.mark.parametrize("cell", ["a, b", "a|b", "['a', 'b']", ["a", "b", "a"]])
def test_tags_are_read_however_they_are_listed(cell):
    answer = ontogeny.skills(
        {"passed": ["yes", "FALSE", "1", "0"], "skills": [cell] * 4, "step": [1, 9, 9, 9]}
    ).skills
    assert {(skill.name, skill.items) for skill in answer.skills} == {("a", 3), ("b", 3)}
    assert [each.failure_rate for each in answer.steps] == pytest.approx([0, 2 / 3])
    assert answer.status == "undecided"


@pytest.mark.parametrize("spelled", [list, str, json.dumps, lambda tags: str(np.array(tags))])
def test_the_items_of_a_list_stay_whole(spelled):
    tags = ["add, subtract", "P(A|B)", "Bayes' rule; easy"]
    answer = ontogeny.skills(
        {"passed": [1, 0, 1], "skills": [spelled(tags), spelled(tags[:1]), spelled(tags[:2])]}
    ).skills
    assert {skill.name: skill.items for skill in answer.skills} == dict(zip(tags, (3, 2, 1), strict=True))


@pytest.mark.parametrize("tied", [False, True])
def test_with_many_tags_an_item_independence_is_still_told(tied):
    rng = np.random.default_rng(0)
    liking = rng.random((100, 400)) + 0.2 * tied * (np.arange(400) % 4 == np.arange(100)[:, None] % 4)
    table = {"passed": rng.random(100) < 0.8, "skills": liking.argsort(axis=1)[:, -100:].tolist()}
    assert ontogeny.skills(table).skills.independence.plausible != tied


def test_repeated_items_are_named_unless_they_are_of_different_steps():
    table = {name: np.tile(column, 2) for name, column in (items(0)[0] | {"id": np.arange(800)}).items()}
    assert [each.code for each in ontogeny.skills(table).warnings] == ["repeated_ids"]
    assert ontogeny.skills(table | {"step": np.repeat([1, 2], 800)}).warnings == ()
