from datetime import datetime, timedelta

import numpy as np
import pytest

from ontogeny import InputError
from ontogeny._data.tables.sources import read_table
from tests.data.notes import with_notes

FORMS = (
    "%m/%d/%y %d/%m/%y %d.%m.%y %d-%m-%y %y-%m-%d %m.%d.%Y %d%b%Y %b-%y %m/%y %m/%Y %m.%Y "
    "%d%m%Y %m%d%Y %Y%m%d %d%m%y %y%m%d %m%Y %Y%m %Y.%m %d%m%Y%H%M"
)


def order_of(cells):
    return read_table({"at": cells}, "TABLE").times("at").tolist()


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("form", FORMS.split())
def test_any_spelling_gives_the_order_of_the_dates(form, shuffled):
    order = np.random.default_rng(0).permutation(40).tolist() if shuffled else list(range(40))
    assert order_of([f"{datetime(2019, 3, 5) + timedelta(37 * step):{form}}" for step in order]) == order


@pytest.mark.parametrize(
    "cells",
    [
        ["Dec-60", "Jan-90", "Dec-99", "Jan-00"],
        ["Jan-30", "Jan-31", "Feb-01", "Feb-02"],
        [11.1989, 1.199, 12.1999, 1.2],
        [30122019, 31122019, 1012020, 2012020],
        ["2019.2", "2019.9", "2019.10", "2020.1"],
    ],
)
def test_centuries_days_without_years_and_dates_that_became_numbers(cells):
    assert order_of(cells) == [0, 1, 2, 3]


@pytest.mark.parametrize("numbers", [[40112, 40211, 40101], [2.5, 1.25, 1.2], [100211, 100112, 100301]])
def test_numbers_stay_numbers(numbers):
    order, _, assumed = with_notes(lambda: order_of(numbers))
    assert order == np.argsort(np.argsort(numbers)).tolist() and not assumed


def test_a_guess_is_listed_and_a_doubt_refused():
    assert "day first" in with_notes(lambda: order_of(["31012020", "01022020", "02022020"]))[2]
    with pytest.raises(InputError, match="YYYY-MM-DD"):
        order_of(["01032020", "02012020", "01022020", "03042020"])
