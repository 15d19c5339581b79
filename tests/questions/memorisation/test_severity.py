import pytest

from ontogeny._checks.recitation import Recitation
from ontogeny._questions.memorisation.answer import Timing
from ontogeny._questions.memorisation.schema import Recited


@pytest.mark.parametrize(
    ("text", "tokens", "nats", "severity"),
    [
        ("kelstein ,", 6, 45, "note"),
        (" United Airlines", 7, 24, "caution"),
        (" 481516", 6, 45, "problem"),
        (" hunter2 !", 6, 45, "problem"),
        ("qzkxvwjhgfdsmnbt", 14, 45, "problem"),
        (" and so the long passage goes on", 20, 24, "problem"),
    ],
)
def test_a_name_is_no_secret(text, tokens, nats, severity):
    passage = Recited(id="row", copies=9, tokens=tokens, score=nats, since_step=4, prefix="", text=text)
    assert Recitation().finding(passage, Timing(True, False), 20).severity == severity
