import re
import shutil

from playwright.sync_api import expect
from support import CAT, pixels

from workbench import paths

from .steps import ATTACK_MS, choose, download, press, switch


def test_a_matrix_with_and_without_map_and_its_gallery(visit, tmp_path):
    shutil.copy(CAT, tmp_path / "cat.jpg")
    shutil.copy(paths.PHOTOS / "coffee.jpg", tmp_path / "a&amp;b.jpg")
    (tmp_path / "Book1.csv").write_text("File,Class\ncat,Egyptian cat\na&amp;b,espresso\n")
    tab = visit("Transfer")
    tab.locator("#transfer-images input[type=file]").set_input_files(sorted(tmp_path.iterdir()))
    expect(tab.locator("#transfer-images")).to_contain_text("KB")
    tab.locator(".token", has_text="convnext").locator(".token-remove").click()
    choose(tab, "Preset", "dim")
    expect(tab.get_by_text("through random resizing")).to_be_visible()
    tab.get_by_label("With and without MAP").check()
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_contain_text("The best transfer", timeout=ATTACK_MS)
    expect(tab.locator(".wb-matrix th")).to_have_text(
        [
            "Source",
            "resnet50",
            "vit-small",
            "CNNs",
            "ViTs",
            "All victims",
            "resnet18, without MAP",
            "resnet18, with MAP",
        ]
    )
    expect(tab.get_by_text("MAP's gain, in points")).to_be_visible()
    expect(tab.locator(".wb-heading").nth(1)).to_have_text("a&amp;b.jpg")
    tab.locator(".wb-gallery .thumbnail-item").nth(1).click()
    expect(tab.locator(".wb-heading").nth(1)).to_have_text("cat.jpg")
    assert abs(pixels(download(tab, "Adversarial PNG", tmp_path)) - pixels(CAT)).max() == 16

    tab = switch(tab.page, "Label only")
    choose(tab, "Preset", "par")
    tab.get_by_label("Queries", exact=True).fill("60")
    press(tab, "Run")
    verdict = re.compile(r"fooled on 1 of 1 image, at an L2 distance of [\d.]+, after 60 queries")
    expect(tab.locator(".wb-headline")).to_contain_text(verdict, timeout=ATTACK_MS)
    expect(tab.get_by_alt_text("L2 distance by queries")).to_be_visible()
