"""A patch as a PDF to print: each copy at its true size, with cut marks, and a ruler on every page."""

import io
import math
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path

from PIL import Image
from reportlab.lib.pagesizes import A4, LETTER
from reportlab.lib.units import cm, mm
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from workbench.attacks.settings import SheetSettings
from workbench.errors import InputError
from workbench.patches import read_patch
from workbench.runs.folder import write_file

_PAPERS = {"a4": A4, "letter": LETTER}
_MARGIN = 1.5 * cm
_GAP = 1.4 * cm
_FOOT = 3.4 * cm
_PIXELS = 1200


def write_sheet(settings: SheetSettings) -> Path:
    """Write the PDF, over nothing that is there already."""
    patch, paper = read_patch(settings.patch), _PAPERS[settings.paper]
    shape = [side / max(patch.image.size) for side in patch.image.size]
    largest = min((paper[0] - 2 * _MARGIN) / shape[0], (paper[1] - _MARGIN - _FOOT) / shape[1]) / cm
    if max(settings.centimetres) > largest + 1e-6:
        raise InputError(
            f"{max(settings.centimetres):g} cm does not fit on {settings.paper.capitalize()} paper; "
            f"the most is {math.floor(10 * largest + 1e-6) / 10:g} cm."
        )
    names = (Path(f"{patch.name}{f'-{n}' * (n > 1)}.pdf").absolute() for n in count(1))
    out = settings.out or next(name for name in names if not name.exists())
    if out.exists():
        raise InputError(f"'{out}' already exists; name a new PDF file.")

    buffer = io.BytesIO()
    canvas = Canvas(buffer, paper, invariant=True)
    canvas.setTitle(f"Adversarial patch: {patch.name}")
    canvas.setViewerPreference("PrintScaling", "None")
    picture = ImageReader(_enlarged(patch.image))
    for page in _pages(sorted(settings.centimetres, reverse=True), shape, paper):
        canvas.setLineWidth(0.3)
        canvas.setFont("Helvetica", 8)
        for size, left, bottom, width, height in page:
            canvas.drawImage(picture, left, bottom, width, height)
            canvas.drawCentredString(left + width / 2, bottom - 5.5 * mm, f"{size:g} cm")
            for (x, across), (y, up) in product(((left, -1), (left + width, 1)), ((bottom, -1), (bottom + height, 1))):
                canvas.line(x + across * 1.5 * mm, y, x + across * 5 * mm, y)
                canvas.line(x, y + up * 1.5 * mm, x, y + up * 5 * mm)
        _ruler(canvas)
        canvas.showPage()
    canvas.save()
    write_file(out, buffer.getvalue())
    return out


def _enlarged(patch: Image.Image) -> Image.Image:
    """Enlarge smoothly here, because viewers and printers each do it their own way."""
    factor = math.ceil(_PIXELS / max(patch.size))
    large = patch.resize((factor * patch.width, factor * patch.height), Image.Resampling.BICUBIC)
    return Image.alpha_composite(Image.new("RGBA", large.size, "white"), large).convert("RGB")


def _pages(
    sizes: list[float], shape: list[float], paper: tuple[float, float]
) -> Iterator[list[tuple[float, float, float, float, float]]]:
    """Fill rows with copies, the largest first. Each is its size, left, bottom, width and height."""
    page: list[tuple[float, float, float, float, float]] = []
    left, top, row_height = _MARGIN, paper[1] - _MARGIN, 0.0
    for size in sizes:
        width, height = (size * cm * share for share in shape)
        if row_height and left + width > paper[0] - _MARGIN:
            left, top, row_height = _MARGIN, top - row_height - _GAP, 0
        if page and top - height < _FOOT:
            yield page
            page, left, top, row_height = [], _MARGIN, paper[1] - _MARGIN, 0
        page.append((size, left, top - height, width, height))
        left, row_height = left + width + _GAP, max(row_height, height)
    yield page


def _ruler(canvas: Canvas) -> None:
    base = 1.8 * cm
    canvas.line(_MARGIN, base, _MARGIN + 10 * cm, base)
    for tick in range(101):
        x = _MARGIN + tick * mm
        canvas.line(x, base, x, base + (4 if tick % 10 == 0 else 2.5 if tick % 5 == 0 else 1.5) * mm)
        if tick % 10 == 0:
            canvas.drawCentredString(x, base - 3.5 * mm, str(tick // 10))
    canvas.drawString(_MARGIN + 10.6 * cm, base + 1.5 * mm, "This ruler is 10 cm long. If it is not, print again")
    canvas.drawString(_MARGIN + 10.6 * cm, base - 2 * mm, "at 100% (“actual size”). Matte paper works best.")
