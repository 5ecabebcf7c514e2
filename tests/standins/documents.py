"""Builds small files of each kind that a debate can read."""

from io import BytesIO

from PIL import Image

SCAN = "q 612 0 0 792 0 0 cm BI /W 2 /H 1 /BPC 8 /CS /G /F /AHx ID 20F0> EI Q"
"""A page that is one picture."""


def saved(file, *arguments, **options):
    file.save(data := BytesIO(), *arguments, **options)
    return data.getvalue()


def picture(size=(40, 30), kind="PNG", **options):
    return saved(Image.new("RGB", size, "teal"), kind, **options)


def words(text, x=72, y=720):
    """What draws these lines on a PDF's page."""
    return (
        f"BT /F 10 Tf 13 TL {x} {y} Td {' '.join(f'({it}) Tj T*' for it in text.splitlines())} ET"
    )


def grid(rows, *, y=600, sides=True, inner_rules=True):
    """What draws a table. It is written column by column, as some programs do."""
    right, bottom = 72 + 110 * len(rows[0]), y - 20 * len(rows)
    across = range(bottom, y + 1, 20) if inner_rules else (bottom, y - 20, y)
    down = range(72, right + 1, 110) if sides else range(182, right, 110)
    rules = [f"72 {at} m {right} {at} l" for at in across]
    rules += [f"{at} {y} m {at} {bottom} l" for at in down]
    cells = [
        words(row[column], 76 + 110 * column, y - 14 - 20 * line)
        for column in range(len(rows[0]))
        for line, row in enumerate(rows)
    ]
    return " ".join([*rules, "S", *cells])


def pdf(*pages, locked=False, typed=""):
    """Each page is what draws it. `typed` fills in a form on the first."""
    fonts = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    form = f"/AcroForm << /Fields [3 0 R] /DR {fonts} /NeedAppearances true >>" if typed else ""
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {form} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        f"<< /Subtype /Widget /FT /Tx /T (a) /V ({typed}) /DA (/F 10 Tf) /Rect [72 60 300 80] >>",
    ]
    for n, page in enumerate(pages):
        fields = "/Annots [3 0 R]" if typed and not n else ""
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources {fonts} {fields}"
            f" /Contents {5 + 2 * n} 0 R >>",
            f"<< /Length {len(page)} >>\nstream\n{page}\nendstream",
        ]
    text, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    key = "ab" * 32
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >>" * locked
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {lock} >>"
    return f"{text}{index}{trailer}\nstartxref\n{len(text)}\n%%EOF".encode()


def word_file(text):
    import docx

    document = docx.Document()
    document.add_paragraph(text)
    return saved(document)
