"""One HTML file that opens offline."""

import html
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import jinja2
from markupsafe import Markup

from ontogeny._schema.base import Result
from ontogeny._views import words
from ontogeny._views.charts import colour, encode, house_style
from ontogeny._views.diagnosis import evidence_for, items_of, shown, the_rest
from ontogeny._views.layout import lay_out_intervals, lay_out_plot
from ontogeny._views.sections import Folded, Part, Picture, Section, View, brief_of, overview_of

_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader("ontogeny._views"), jinja2.PackageLoader("ontogeny", ".")]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(
    words=words, colour=colour, lay_out_plot=lay_out_plot, lay_out_intervals=lay_out_intervals
)
_TEMPLATES.filters["number"] = words.number


def render_page(result: Result, view: View, *, with_files: bool = False) -> tuple[str, dict[str, bytes]]:
    """The page, and if they are wanted, each of its figures as SVG and PNG, by file name."""
    files, inline = dict[str, bytes](), dict[str, Markup]()
    overview, sections = _overview(result, view)
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for picture in _pictures([overview, *(part for section in sections for part in section.parts)]):
            if with_files or callable(picture.content):
                svg = encode(figure := picture.draw(), "svg")
                if callable(picture.content):
                    inline[picture.name] = _inline(svg.decode(), picture.name)
                if with_files:
                    figure.set_layout_engine(None)  # The margins are fitted by now.
                    files |= {f"{picture.name}.svg": svg, f"{picture.name}.png": encode(figure, "png")}
    items = items_of(result)
    page = _TEMPLATES.get_template("base.html").render(
        result=result,
        sentences=brief_of(result, view),
        figures=inline,
        facts=view.facts(result),
        overview=overview,
        sections=sections,
        diagnosis=[(item, evidence_for(item, sections)) for item in items],
        SHOWN=shown(items),
        the_rest=the_rest(items),
    )
    return words.visible(page), files


def in_frame(page: str) -> str:
    """For a notebook, where the page's styles must stay apart from the host's."""
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)  # Else a link leads to the host.
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:900px;border:0"></iframe>'


def _overview(result: Result, view: View) -> tuple[Picture | None, list[Section]]:
    """The first screen's picture, and the sections without it."""
    sections = view.sections(result)
    if own := overview_of(result, view):
        return own, sections
    first = next((part for each in sections for part in each.parts if isinstance(part, Picture)), None)
    rest = [replace(each, parts=[part for part in each.parts if part is not first]) for each in sections]
    return first, [each for each in rest if any(each.parts)]


def _pictures(parts: Sequence[Part | None]) -> Iterator[Picture]:
    for part in parts:
        if isinstance(part, Folded):
            yield from _pictures(part.parts)
        elif isinstance(part, Picture):
            yield part


def _inline(svg: str, name: str) -> Markup:
    """Ids are made unique within the page. Matplotlib has escaped all text in the figure."""
    return Markup(re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", svg[svg.index("<svg") :]))
