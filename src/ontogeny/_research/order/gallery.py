"""A classifier's data beside its clones."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ontogeny._research.order.schema import GalleryRow
from ontogeny._views.charts import Figure, colour, new_figure
from ontogeny._views.words import shortened


def draw_gallery(rows: Sequence[GalleryRow]) -> Figure:
    return _pictures(rows) if rows[0].thumbnails else _points(rows)


def _name(row: GalleryRow) -> str:
    return "Real" if row.order is None else f"Order {row.order}"


def _pictures(rows: Sequence[GalleryRow]) -> Figure:
    figure = new_figure(7.2, 2.6)
    grid = figure.subplots(len(rows), len(rows[0].thumbnails), squeeze=False)
    for row, cells in zip(rows, grid, strict=True):
        for picture, label, axes in zip(row.thumbnails, row.labels, cells, strict=True):
            image = Image.open(io.BytesIO(base64.b64decode(picture)), formats=["PNG"])
            axes.imshow(image.convert("RGB"), interpolation="none")
            axes.set(xticks=[], yticks=[], frame_on=False)
            axes.set_title(shortened(label, 10) if row is rows[0] else "", fontsize=8)
        cells[0].set_ylabel(_name(row), fontsize=9)
    return figure


def _points(rows: Sequence[GalleryRow]) -> Figure:
    figure = new_figure(7.2, 2.6)
    for row, axes in zip(rows, figure.subplots(1, len(rows), sharex=True, sharey=True), strict=True):
        classes, x, y = np.array(row.points).T
        tints = [colour(int(each) + 1 if each < 9 else 0) for each in classes]
        axes.scatter(x, y, s=7, linewidths=0, c=tints)
        axes.set(title=_name(row), xticks=[], yticks=[])
    return figure
