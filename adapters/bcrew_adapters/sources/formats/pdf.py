"""A PDF's text page by page, and a picture of each page that is a scan."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import pypdfium2
from pypdfium2 import raw

from bcrew_adapters.sources.formats import Part, Picture, Text, Unreadable, image
from bcrew_adapters.sources.formats.pdf_tables import with_tables

_STAMP_CHARS = 100
"""A scan may carry a little real text, such as a page number or the scanner's name."""
_THUMBNAIL_PX = 200


def read(data: bytes, charset: str) -> Iterator[Part]:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("locked") from None
        raise
    pdf.init_forms()
    for index in range(len(pdf)):
        label = f"p. {index + 1}"
        if pdf.formenv:  # What was typed into a form is not part of the page until it is flattened.
            with closing(pdf[index]) as page:
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(pdf[index]) as page:
            # PDFium marks a hyphen at the end of a line with U+FFFE.
            text = page.get_textpage().get_text_range().replace("\ufffe", "-")
            if _is_scan(page, text):
                yield Picture(partial(_picture, page), label)
            else:
                text = with_tables(page) or text
            yield Text(text.replace("\r\n", "\n"), label)


def _is_scan(page: Any, text: str) -> bool:
    if len(text.strip()) > _STAMP_CHARS:
        return False
    boxes = [it.get_bounds() for it in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    if covered > page.get_width() * page.get_height() / 3:
        return True
    if text.strip():
        return False
    # Letters may also be drawn as outlines. Only a blank page is passed over.
    darkest, lightest = _render(page, _THUMBNAIL_PX).convert("L").getextrema()
    return bool(darkest != lightest)


def _picture(page: Any) -> tuple[str, bytes]:
    return image.encode(_render(page, image.LONG_SIDE_PX))


def _render(page: Any, long_side_px: int) -> Any:
    return page.render(scale=long_side_px / max(page.get_size())).to_pil()
