from html.parser import HTMLParser

import pytest

import ontogeny
from ontogeny._commands.report import show
from ontogeny._profiler.schema import ProfileResult
from tests.test_formats import FORMATS

MARKUP = "<script>alert(1)</script> [bold red]$x_$[/] \x1b[2J"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def with_markup():
    saved = ontogeny.load(FORMATS / "result-1" / "profile.json").to_dict()
    run = saved["runs"][0]
    run["name"] = run["checkpoints"][0]["path"] = MARKUP
    run["order"]["clones"][0]["checks"]["samples"] = [MARKUP]
    saved["warnings"] = [{"code": "x", "message": MARKUP}]
    return ProfileResult.model_validate(saved)


@pytest.mark.drawn
def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    report = ontogeny.Report(with_markup())
    report.save(tmp_path)
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.tags.count("svg") == 2
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert page.text.count("<script>alert(1)</script>") >= 4
    ids = [value for name, value in page.attributes if name == "id"]
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert len(ids) == len(set(ids))
    assert links and {link.removeprefix("#") for link in links} <= set(ids)
    assert Page(report._repr_html_()).tags == ["iframe"]


def test_the_terminal_keeps_text_as_text(tmp_path, capsys):
    show(ontogeny.Report(with_markup()), tmp_path)
    assert MARKUP.replace("\x1b", r"\x1b") in capsys.readouterr().out
