"""A default profile writes a whole report before it fits clones."""

import pytest

import ontogeny
from ontogeny._research.order import measure


def test_an_interrupt_among_the_clones_keeps_the_other_answers(plain_run, tmp_path, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    run, out = plain_run.pop("run"), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(measure, "assemble", interrupt)
        ontogeny.profile(run, **plain_run, out=out)
    early = ontogeny.load(out).runs[0]
    assert "Report so far" in capsys.readouterr().err and (out / "report.html").exists()
    assert early.order.status == "skipped" and "run it again" in early.order.remedy

    whole = ontogeny.profile(run, **plain_run, out=out)
    assert whole.runs[0].order.clones and whole.runs[0].keep == early.keep
    assert (whole.runs[0].overfitting, whole.runs[0].trust) == (early.overfitting, early.trust)
    assert whole.to_dict() == ontogeny.profile(run, **plain_run, progress=False).to_dict()

    capsys.readouterr()
    ontogeny.profile(run, **plain_run, out=out)
    assert "Report so far" not in capsys.readouterr().err
