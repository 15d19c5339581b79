"""One HTML file that opens offline."""

import html
import re
import warnings

import jinja2
from markupsafe import Markup

from ontogeny._schema.base import Result
from ontogeny._views import words
from ontogeny._views.charts import colour, encode, house_style
from ontogeny._views.diagnosis import items_of
from ontogeny._views.sections import Picture, View

_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader("ontogeny._views"), jinja2.PackageLoader("ontogeny", ".")]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(words=words, colour=colour)
_TEMPLATES.filters["number"] = words.number


def render_page(result: Result, view: View, *, with_png: bool = False) -> tuple[str, dict[str, bytes]]:
    """The page, and each of its figures by file name."""
    files, inline = {}, {}
    sections = view.sections(result)
    pictures = [part for section in sections for part in section.parts if isinstance(part, Picture)]
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for name, figure in ((each.name, each.draw()) for each in pictures):
            files[f"{name}.svg"] = encode(figure, "svg")
            inline[name] = _inline(files[f"{name}.svg"].decode(), name)
            if with_png:
                files[f"{name}.png"] = encode(figure, "png")
    page = _TEMPLATES.get_template("base.html").render(
        result=result,
        sentences=view.sentences(result),
        grids=view.grids(result),
        figures=inline,
        facts=view.facts(result),
        sections=sections,
        diagnosis=items_of(result),
    )
    return words.visible(page), files


def in_frame(page: str) -> str:
    """For a notebook, where the page's styles must stay apart from the host's."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:900px;border:0"></iframe>'


def _inline(svg: str, name: str) -> Markup:
    """Ids are made unique within the page. Matplotlib has escaped all text in the figure."""
    return Markup(re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", svg[svg.index("<svg") :]))
