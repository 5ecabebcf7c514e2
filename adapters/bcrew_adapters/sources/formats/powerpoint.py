"""Each slide's text, tables, charts' figures and speaker notes."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape

from bcrew_adapters.sources.formats import Part, Text, table


def read(data: bytes) -> Iterator[Part]:
    for number, slide in enumerate(Presentation(BytesIO(data)).slides, 1):
        title = slide.shapes.title
        texts = list(_texts(sorted(slide.shapes, key=lambda shape: shape != title)))
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes and notes.text.strip():
            texts.append(f"Speaker notes: {notes.text}")
        # A line break inside a paragraph comes as a vertical tab.
        yield from (Text(text.replace("\v", "\n"), f"slide {number}") for text in texts)


def _texts(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _texts(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield table([cell.text for cell in row.cells] for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)


def _chart(chart: Any) -> Iterator[str]:
    if chart.has_title and chart.chart_title.has_text_frame:
        yield chart.chart_title.text_frame.text
    try:
        for plot in chart.plots:
            rows = [
                [it.name, *("" if value is None else f"{value:.15g}" for value in it.values)]
                for it in plot.series
            ]
            yield table([["", *plot.categories], *rows])
    except (ValueError, NotImplementedError):  # python-pptx does not know every kind of chart.
        yield "(A chart whose figures could not be read)"
