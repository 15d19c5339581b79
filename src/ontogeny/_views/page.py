"""One HTML file that opens offline."""

import html
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import jinja2
from markupsafe import Markup

from ontogeny._schema.base import Result
from ontogeny._views import words
from ontogeny._views.charts import NARROW, WIDE, Figure, colour, encode, house_style
from ontogeny._views.diagnosis import evidence_for, findings_of, items_of, shown, the_rest, what_is_folded
from ontogeny._views.drawings import Drawing
from ontogeny._views.hovers import Hover, hovers_of
from ontogeny._views.plots import draw
from ontogeny._views.sections import Picture, Section, View, brief_of, overview_of

_WIDTHS = {"full": WIDE, "narrow": NARROW}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader("ontogeny._views"), jinja2.PackageLoader("ontogeny", ".")]
    ),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(words=words, colour=colour, what_is_folded=what_is_folded)
_TEMPLATES.filters["number"] = words.number


def render_page(result: Result, view: View, *, with_files: bool = False) -> tuple[str, dict[str, bytes]]:
    """The page, and if they are wanted, each of its figures as SVG and PNG, by file name."""
    files, numbers = dict[str, bytes](), count()

    def render(
        content: Drawing | Callable[[], Figure], name: str = ""
    ) -> Iterator[tuple[str, Markup, list[Hover]]]:
        """The CSS class, SVG and hover values of a figure at each width. A named one is also saved."""
        for size, width in ({"any": WIDE} if callable(content) else _WIDTHS).items():
            svg = encode(figure := content() if callable(content) else draw(content, width), "svg")
            if with_files and name and width == WIDE:
                figure.set_layout_engine("none")  # The margins are fitted by now.
                files.update({f"{name}.svg": svg, f"{name}.png": encode(figure, "png")})
            hovers = [] if callable(content) else list(hovers_of(content, figure))
            yield size, _inline(svg.decode(), f"figure{next(numbers)}"), hovers

    (overview, sections), items = _overview(result, view), items_of(result)
    with house_style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        page = _TEMPLATES.get_template("base.html").render(
            result=result,
            sentences=brief_of(result, view),
            render=render,
            facts=view.facts(result),
            overview=overview,
            sections=sections,
            diagnosis=items,
            placed=[(item, evidence_for(item, sections)) for _, item in findings_of(result)],
            place_of=partial(evidence_for, sections=sections),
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


def _inline(svg: str, name: str) -> Markup:
    """The SVG with ids that are unique in the page, and shorter paths. Matplotlib has escaped its text."""
    svg = re.sub(r'( id="|href="#|url\(#)(?=[^<>]*>)', rf"\1{name}-", svg[svg.index("<svg") :])
    return Markup(re.sub(r"(?m)^([ML] -?\d+\.\d\d)\d*( -?\d+\.\d\d)\d* $", r"\1\2", svg))
