"""Each sheet of a workbook as rows, with the values that its formulas had when it was saved."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from io import BytesIO
from typing import Any

import openpyxl

from bcrew_adapters.sources.formats import Part, Text, row

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
# `[$-409]` names a language, and `[$€-407]` a currency too.
_CURRENCY = re.compile(r"\[\$([^-\]]+)|(?<![\[_])([$£€¥₩₹])")


def read(data: bytes) -> Iterator[Part]:
    values, formulas = (
        openpyxl.load_workbook(BytesIO(data), read_only=True, data_only=it, keep_links=False)
        for it in (True, False)
    )
    for sheet, twin in zip(values.worksheets, formulas.worksheets, strict=True):
        # Some programs write a wrong size, beyond which nothing would be read.
        sheet.reset_dimensions()
        twin.reset_dimensions()
        for cells, written in zip(sheet.rows, twin.rows, strict=True):
            texts = list(map(_shown, cells, written))
            while texts and not texts[-1]:
                texts.pop()
            yield Text(row(texts), f"sheet {sheet.title}")


def _shown(cell: Any, written: Any) -> str:
    match value := cell.value:
        case None:
            # A workbook that a script wrote has formulas that nothing has worked out yet.
            is_unworked = written.data_type == "f" and cell.data_type != "str"
            return str(getattr(written.value, "text", written.value)) if is_unworked else ""
        case bool():
            return str(value).upper()
        case datetime():
            return str(value.date() if value.time() == time() else value.replace(microsecond=0))
        case int() | float():
            return _number(value, cell.number_format or "")
    return str(value)


def _number(value: float, number_format: str) -> str:
    """With its unit but not rounded. Excel itself keeps 15 digits."""
    if "%" in _LITERAL.sub("", number_format):
        return f"{value * 100:.15g}%"
    if re.fullmatch("00+", number_format) and isinstance(value, int):  # A postcode, say.
        return str(value).zfill(len(number_format))
    currency = _CURRENCY.search(number_format)
    digits = str(value) if isinstance(value, int) else f"{value:.15g}"
    return f"{currency[1] or currency[2]}{digits}" if currency else digits
