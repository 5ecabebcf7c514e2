"""Finds the tables that are ruled on a PDF's page, and writes them as rows.

PDFium gives the letters and the lines, and pdfplumber's geometry makes cells of the lines.
pdfplumber's own parser is not used, since it takes many times as long over a page.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from ctypes import c_double, c_float
from itertools import islice, pairwise
from statistics import mode
from typing import Any

from pdfplumber.table import (
    cells_to_tables,
    edges_to_intersections,
    intersections_to_cells,
    merge_edges,
)
from pypdfium2 import PdfMatrix, raw

from bcrew_adapters.sources.formats import table

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, with the text upright."""
Cell = dict[float, str]
"""Its lines of text, by how far down the page they are."""

_NEAR_PT = 3
_LINE_PT = 4
"""Baselines as close as this are one line, which may have a superscript."""
_MOST_LINES = 20_000
_MOST_RULES = 300
"""A page with more lines, or with more rules once those are joined, is a drawing."""


def with_tables(page: Any) -> str:
    """The page's text in its order, with each table as rows. Empty if it has no table."""
    text = page.get_textpage()
    upright = _upright(text)
    tables = _tables(page, upright)
    if not tables:
        return ""
    tops = sorted({y for boxes in tables for box in boxes for y in (box[1], box[3])})
    bands: dict[int, list[tuple[int, Box]]] = defaultdict(list)
    for number, boxes in enumerate(tables):
        for box in boxes:
            for band in range(bisect(tops, box[1]), bisect(tops, box[3])):
                bands[band].append((number, box))

    cells: dict[Box, Cell] = defaultdict(dict)
    # The letters outside the tables, and for each one inside, the number of its table.
    flow: list[str | int] = []
    for letter, (x, y), baseline in _letters(text, upright):
        found = next((it for it in bands[bisect(tops, y)] if it[1][0] <= x < it[1][2]), None)
        if found:
            cell = cells[found[1]]
            line = next((it for it in cell if abs(it - baseline) <= _LINE_PT), baseline)
            cell[line] = cell.get(line, "") + letter
        flow.append(found[0] if found else letter)
    rows = {number: f"\n\n{table(_rows(boxes, cells))}\n" for number, boxes in enumerate(tables)}
    return "".join(it if isinstance(it, str) else rows.pop(it, "") for it in flow)


def _upright(text: Any) -> Any:
    """Turns the page so that most of its text reads across, and measures down from the top."""
    matrix, angles = raw.FS_MATRIX(), []
    for index in range(0, text.count_chars(), 7):
        raw.FPDFText_GetMatrix(text, index, matrix)
        angles.append(90 * round(math.degrees(math.atan2(matrix.b, matrix.a)) / 90))
    return PdfMatrix().rotate(mode(angles or [0])).scale(1, -1)


def _letters(text: Any, upright: Any) -> Iterator[tuple[str, Point, float]]:
    """Each letter after the white space before it, with its middle and its baseline."""
    x, y, space = c_double(), c_double(), ""
    for index in range(text.count_chars()):
        letter = chr(raw.FPDFText_GetUnicode(text, index))
        if letter.isspace():
            space += letter
            continue
        left, bottom, right, top = text.get_charbox(index)
        raw.FPDFText_GetCharOrigin(text, index, x, y)
        yield (
            space + letter.replace("\x02", "-"),  # PDFium's mark for a hyphen that ends a line
            upright.on_point((left + right) / 2, (bottom + top) / 2),
            upright.on_point(x.value, y.value)[1],
        )
        space = ""


def _tables(page: Any, upright: Any) -> list[list[Box]]:
    edges = [_edge(*ends) for ends in islice(_lines(page, upright), _MOST_LINES)]
    straight = [it for it in edges if min(it["width"], it["height"]) < 1]
    joined = merge_edges(straight, _NEAR_PT, _NEAR_PT, _NEAR_PT, _NEAR_PT)
    rules = [it for it in joined if max(it["width"], it["height"]) > _NEAR_PT]
    if len(rules) > _MOST_RULES:
        return []
    rules = merge_edges([*rules, *_open_sides(rules)], _NEAR_PT, _NEAR_PT, _NEAR_PT, _NEAR_PT)
    boxes = intersections_to_cells(edges_to_intersections(rules, _NEAR_PT, _NEAR_PT))
    return [
        found
        for found in cells_to_tables(boxes)
        if len({box[0] for box in found}) > 1 and len({box[1] for box in found}) > 1
    ]


def _edge(start: Point, end: Point) -> dict[str, Any]:
    """A line as pdfplumber describes one."""
    (x0, x1), (top, bottom) = map(sorted, zip(start, end, strict=True))
    sides = {"x0": x0, "x1": x1, "top": top, "bottom": bottom, "doctop": top}
    orientation = "v" if bottom - top > x1 - x0 else "h"
    shape = {"width": x1 - x0, "height": bottom - top, "orientation": orientation}
    return {**sides, **shape, "object_type": "line"}


def _open_sides(rules: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Many tables have rules between their columns, but none outside the first and the last."""
    across: dict[tuple[int, int], list[float]] = defaultdict(list)
    for rule in rules:
        if rule["orientation"] == "h":
            across[round(rule["x0"]), round(rule["x1"])].append(rule["top"])
    for (left, right), heights in across.items():
        for top, bottom in pairwise(sorted(heights)):
            if any(
                left < it["x0"] < right
                and it["top"] < top + _NEAR_PT
                and it["bottom"] > bottom - _NEAR_PT
                for it in rules
            ):
                yield from (_edge((x, top), (x, bottom)) for x in (left, right))


def _lines(page: Any, upright: Any) -> Iterator[tuple[Point, Point]]:
    x, y = c_float(), c_float()
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
        matrix, inside = path.get_matrix(), path.container
        while inside:
            matrix, inside = matrix.multiply(inside.get_matrix()), inside.container
        matrix = matrix.multiply(upright)
        start = last = (0.0, 0.0)
        for index in range(raw.FPDFPath_CountSegments(path)):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            point, kind = matrix.on_point(x.value, y.value), raw.FPDFPathSegment_GetType(segment)
            if kind == raw.FPDF_SEGMENT_MOVETO:
                start = point
            elif kind == raw.FPDF_SEGMENT_LINETO:
                yield last, point
            if raw.FPDFPathSegment_GetClose(segment):
                yield point, start
            last = point


def _rows(boxes: Sequence[Box], cells: dict[Box, Cell]) -> Iterator[list[str]]:
    at = {box[:2]: cells[box] for box in boxes if cells[box]}
    lefts = sorted({left for left, _ in at})
    for top in sorted({top for _, top in at}):
        row = [at.get((left, top), {}) for left in lefts]
        if not _is_several(row):
            yield [" ".join(cell.values()) for cell in row]
            continue
        lines: list[tuple[float, list[str]]] = []
        for y, column in sorted((y, column) for column, cell in enumerate(row) for y in cell):
            if not lines or y - lines[-1][0] > _LINE_PT:
                lines.append((y, [""] * len(row)))
            lines[-1][1][column] += row[column][y]
        yield from (texts for _, texts in lines)


def _is_several(row: Sequence[Cell]) -> bool:
    """Whether this is several rows with no rule between them, rather than one whose text wraps."""
    heights = [len(cell) for cell in row if cell]
    figures = (sum(not any(map(str.isalpha, it)) for it in cell.values()) for cell in row)
    return max(figures) > 1 or (len(set(heights)) == 1 and heights[0] > 2)
