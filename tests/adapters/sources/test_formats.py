"""What is read from each kind of file."""

from datetime import date, datetime
from io import BytesIO

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from bcrew_adapters.sources.formats import MAX_IMAGES
from bcrew_adapters.sources.reading import read
from standins.documents import SCAN, grid, pdf, picture, saved, words

PLANS = [["Plan", "Seats", "Price"], ["Bronze", "", "315"], ["Silver plus", "12", "742"]]
ROWS = "| Plan | Seats | Price |\n| Bronze |  | 315 |\n| Silver plus | 12 | 742 |"


async def sections(name, data):
    document = (await read(name, data)).document
    ends = [*(it.start for it in document.sections[1:]), None]
    pairs = zip(document.sections, ends, strict=True)
    return {it.label: document.text[it.start : end].strip() for it, end in pairs}


def opened(image):
    return Image.open(BytesIO(image.data))


async def test_a_pdf_keeps_its_page_numbers_past_a_blank_page():
    data = pdf(words("The lease\nof the shop"), "", words("The deposit is 2760 pounds."))
    assert await sections("a.pdf", data) == {
        "p. 1": "The lease\nof the shop",
        "p. 3": "The deposit is 2760 pounds.",
    }


async def test_a_pdfs_ruled_tables_are_rows_however_they_are_drawn():
    sideways = f"0 1 -1 0 700 0 cm {grid(PLANS)}"
    ways = [grid(PLANS), grid(PLANS, sides=False), grid(PLANS, inner_rules=False), sideways]
    found = await sections(
        "a.pdf", pdf(*ways, f"{words('Above')} {ways[0]} {words('Below', y=99)}")
    )
    assert list(found.values()) == [*[ROWS] * 4, f"Above\n\n{ROWS}\n\nBelow"]


async def test_what_was_typed_into_a_pdfs_form_is_read():
    found = await sections("a.pdf", pdf(words("Tenant:"), typed="Mina Park"))
    assert found["p. 1"].split() == ["Tenant:", "Mina", "Park"]


async def test_only_the_scanned_pages_of_a_pdf_are_images_and_only_so_many():
    searchable = (
        f"{SCAN} 3 Tr {words('The scanner read this line. ' * 3 + chr(10) + 'So on. ' * 9)}"
    )
    stamped = f"{SCAN} {words('Scanned by Acme')}"
    content = await read("a.pdf", pdf(words("Cover"), searchable, stamped, *[SCAN] * 11))
    assert [it.label for it in content.document.sections] == ["p. 1", "p. 2", "p. 3"]
    assert [label for label, _ in content.images] == [f"p. {3 + n}" for n in range(MAX_IMAGES)]
    assert (content.images_left_out, opened(content.images[0][1]).height) == (2, 1568)


async def test_a_word_file_keeps_its_order_headings_merged_cells_and_comments():
    document = docx.Document()
    document.add_heading("Rent", 1)
    paragraph = document.add_paragraph("It is 9")
    paragraph.add_run("00").bold = True
    document.add_comment(paragraph.runs, "Too high", initials="JO")
    document.add_heading("Plans", 2)
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Bronze"
    for row, text in enumerate(["Price", "315", "3|4"]):
        table.cell(row, 1).text = text
    document.add_paragraph("임대료", "List Bullet")
    found = await sections("a.docx", saved(document))
    assert "Too high" in found.pop("notes and comments")
    assert found == {
        "section Rent": "# Rent\nIt is 900[JO1]",
        "section Plans": "## Plans\n| | Price |\n| Bronze | 315 |\n| Bronze | 3\\|4 |\n- 임대료",
    }


async def test_a_workbook_reads_as_it_is_shown():
    with xlsxwriter.Workbook(data := BytesIO()) as book:
        sheet = book.add_worksheet("Sales")
        sheet.write("A1", "Sales\nin March")
        shown = [
            (date(2026, 3, 1), "dd/mm/yy"),
            (datetime(2026, 3, 1, 9, 30), "dd/mm/yy hh:mm"),  # noqa: DTZ001
            (0.07, "0%"),
            (1234.5, "#,##0.00 [$€-407]"),
            (2134, "00000"),
            (15, '0"%"'),
            (True, ""),
        ]
        for column, (value, style) in enumerate(shown):
            sheet.write(3, column, value, book.add_format({"num_format": style}))
        book.add_worksheet("Empty")
        book.add_worksheet("합계").write_formula("B1", "=0.1+0.2", None, 0.1 + 0.2)
    assert await sections("a.xlsx", data.getvalue()) == {
        "sheet Sales": "| Sales in March |\n"
        "| 2026-03-01 | 2026-03-01 09:30:00 | 7% | €1234.5 | 02134 | 15 | TRUE |",
        "sheet 합계": "|  | 0.3 |",
    }


async def test_a_formula_that_was_never_worked_out_is_given_as_written():
    book = openpyxl.Workbook()
    book.active.append([2, 3, "=A1*B1"])
    assert await sections("a.xlsx", saved(book)) == {"sheet Sheet": "| 2 | 3 | =A1*B1 |"}


async def test_slides_keep_their_groups_tables_charts_and_notes():
    deck, place = pptx.Presentation(), (0, 0, 10**6, 10**6)
    first, second = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    first.shapes.title.text = "Plans\vfor 2027"
    first.shapes.add_group_shape().shapes.add_textbox(*place).text = "In a group"
    first.notes_slide.notes_text_frame.text = "Do not promise June."
    table = second.shapes.add_table(3, 3, *place).table
    for row, texts in zip(table.rows, PLANS, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    figures = CategoryChartData()
    figures.categories = ["Q1", "Q2"]
    figures.add_series("Orders", [40, 55.5])
    second.shapes.add_chart(XL_CHART_TYPE.LINE, *place, figures)
    assert await sections("a.pptx", saved(deck)) == {
        "slide 1": "Plans\nfor 2027\nIn a group\nSpeaker notes: Do not promise June.",
        "slide 2": f"{ROWS}\n|  | Q1 | Q2 |\n| Orders | 40 | 55.5 |",
    }


@pytest.mark.parametrize("paragraphs", [1, 30])
async def test_a_page_gives_its_main_text_and_rows(paragraphs):
    prose = "".join(f"<p>The rent of shop {n} is due in March.</p>" for n in range(paragraphs))
    html = f"""<html><head><title>Rents</title><script>track()</script></head><body>
        <nav><a href="/">Home</a></nav><article>{prose}<table><tr><th>Plan</th><th>Price</th></tr>
        <tr><td>Bronze</td><td>315</td></tr></table></article><footer>Cookies</footer>"""
    content = await read("a.html", html.encode())
    text = content.document.text
    assert text.count("is due in March.") == paragraphs
    assert "| Bronze | 315 |" in text
    assert not any(it in text for it in ("Home", "track", "Cookies"))


@pytest.mark.parametrize(
    ("name", "data", "media_type"),
    [
        ("a.htm", '<meta charset="euc-kr"><p>임대료'.encode("euc-kr"), ""),
        ("a.pdf", '<meta charset="utf-8"><p>임대료'.encode("euc-kr"), "text/html; charset=EUC-KR"),
        ("a.html", '<meta charset="euc-kr"><p>임대료'.encode("utf-16"), ""),
        ("export.xls", "<html><p>임대료".encode(), ""),
    ],
)
async def test_a_page_is_read_in_the_charset_that_it_declares(name, data, media_type):
    assert (await read(name, data, media_type)).document.text == "임대료"


async def test_a_phones_photo_is_turned_upright_scaled_down_and_loses_its_metadata():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Acme Phone"
    content = await read("IMG_1.JPG", picture((8000, 6000), "JPEG", exif=exif))
    [(label, image)] = content.images
    assert (content.document, label, opened(image).size) == (None, "", (1176, 1568))
    assert b"Acme" not in image.data


async def test_a_clear_background_becomes_white():
    content = await read("a.png", saved(Image.new("RGBA", (9, 9)), "PNG"))
    assert opened(content.images[0][1]).getpixel((0, 0)) == (255, 255, 255)


async def test_a_long_screenshot_is_cut_into_parts_at_its_full_width():
    images = (await read("a.png", picture((800, 4000)))).images
    assert [(label, opened(it).width) for label, it in images] == [
        (f"part {n}", 800) for n in (1, 2, 3)
    ]


async def test_each_page_of_a_scanners_tiff_is_an_image():
    data = picture(kind="TIFF", save_all=True, append_images=[Image.new("1", (50, 30))])
    images = (await read("a.tif", data)).images
    assert [(label, opened(it).width) for label, it in images] == [("p. 1", 40), ("p. 2", 50)]
