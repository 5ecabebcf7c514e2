"""Photos, screenshots and scans, made upright and small enough for every provider."""

from collections.abc import Iterator
from functools import partial
from io import BytesIO

from PIL import Image, ImageOps, ImageSequence

from bcrew_adapters.sources.formats import Part, Picture, Unreadable

LONG_SIDE_PX = 1_568
"""Providers scale down whatever is larger."""
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_MOST_PIXELS = 60_000_000
_MOST_PNG_BYTES = 2**19


def read(data: bytes, charset: str) -> Iterator[Part]:
    Image.MAX_IMAGE_PIXELS = None  # Checked below, once a JPEG has been told to decode smaller.
    image = Image.open(BytesIO(data), formats=_FORMATS)
    image.draft(None, (LONG_SIDE_PX, LONG_SIDE_PX))
    if image.width * image.height > _MOST_PIXELS:
        raise Unreadable("pixels")
    if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:  # As a scanner saves pages.
        for number, page in enumerate(ImageSequence.Iterator(image), 1):
            yield Picture(partial(encode, page), f"p. {number}")
        return
    ImageOps.exif_transpose(image, in_place=True)
    # Scaled down whole, a screenshot of a long page could not be read.
    height = max(LONG_SIDE_PX, image.width * 3 // 2)
    if image.height < 2 * height:
        yield Picture(partial(encode, image))
        return
    overlap = height // 20
    for number, top in enumerate(range(0, image.height - overlap, height - overlap), 1):
        strip = image.crop((0, top, image.width, min(top + height, image.height)))
        yield Picture(partial(encode, strip), f"part {number}")


def encode(image: Image.Image) -> tuple[str, bytes]:
    """Only the pixels are kept, so a photo's place and time are not sent."""
    if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip to white
        image = image.convert("I").point(lambda level: level / 256)
    image = image.convert("RGBA")
    image.thumbnail((LONG_SIDE_PX, LONG_SIDE_PX))
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image)
    flat.save(png := BytesIO(), "PNG")
    if png.tell() <= _MOST_PNG_BYTES:
        return "image/png", png.getvalue()
    flat.save(jpeg := BytesIO(), "JPEG", quality=85)
    return "image/jpeg", jpeg.getvalue()
