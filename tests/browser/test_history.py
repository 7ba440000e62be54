"""The Audit and Runs tabs, on a hosted server and on one that is not."""

import shutil
import zipfile
from pathlib import Path

from playwright.sync_api import expect
from support import CAT, noise_image

from benchmarks.serving import serving

from .steps import ATTACK_MS, choose, download, press, switch, upload


def tick(tab, text):
    tab.locator(".wb-runs label").filter(has_text=text).first.click()


def test_an_audit_is_reopened_defended_compared_saved_and_deleted(visit, tmp_path):
    (tmp_path / "data" / "Egyptian_cat").mkdir(parents=True)
    shutil.copy(CAT, tmp_path / "data" / "Egyptian_cat")
    tab = visit("Audit")
    tab.get_by_placeholder("Or a folder on this machine").fill(str(tmp_path / "data"))
    choose(tab, "Model", "ResNet-18")
    tab.get_by_label("Budgets (eps)").fill("3, 7")
    press(tab, "Audit")
    expect(tab.locator(".wb-headline")).to_contain_text("At 7/255, 0 of 1 picture withstood", timeout=ATTACK_MS)
    expect(tab.get_by_role("row", name="Egyptian_cat Egyptian cat (class 285)")).to_be_visible()
    report = download(tab, "Report (HTML)", tmp_path).read_text()
    assert "Gradients flow" in report
    assert 'src="http' not in report

    runs = switch(tab.page, "Runs")
    tick(runs, "3/255,7/255")
    expect(runs.locator(".wb-headline")).to_contain_text("At 7/255")
    assert "results.csv" in zipfile.ZipFile(download(runs, "Whole run (zip)", tmp_path)).namelist()
    runs.get_by_text("Save as a preset").click()
    runs.get_by_placeholder("Its name").fill("Odd budgets")
    press(runs, "Save")
    expect(runs.get_by_text("It is “odd-budgets”")).to_be_visible()
    runs.get_by_text("Does it survive?").click()
    runs.get_by_label("Also attack through each").uncheck()
    runs.get_by_label("Defences").fill("jpeg:30")
    expect(runs.get_by_label("Defences")).to_have_value("jpeg:30")
    press(runs, "Try the defences")
    expect(runs.locator(".wb-headline")).to_contain_text("Behind jpeg:30", timeout=ATTACK_MS)
    tick(runs, "3/255,7/255")
    expect(runs.locator(".wb-compared .wb-headline")).to_have_count(2)
    tick(runs, "3/255,7/255")
    press(runs, "Delete")
    press(runs, "Delete for good")
    expect(runs.locator(".wb-runs label").filter(has_text="Defend:")).to_have_count(0)
    runs.get_by_placeholder("Search").fill("nothing of the kind")
    expect(runs.locator(".wb-runs label")).to_have_count(0)

    tab = switch(tab.page, "Audit")
    tab.get_by_label("Budgets (eps)").fill("1")
    choose(tab, "Preset", "odd-budgets")
    expect(tab.get_by_label("Budgets (eps)")).to_have_value("3/255,7/255")


def test_a_hosted_page_keeps_visitors_apart_and_shows_everyone_the_gallery(visit, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "patch-0.4.0", tmp_path / "gallery" / "shown")
    noise_image(32, 32).save(picture := tmp_path / "a&amp;b.png")
    with serving("--models", "resnet18", "--gallery", tmp_path / "gallery") as server:
        tab = visit("Classifier", server=server)
        upload(tab, picture)
        tab.get_by_label("Target class").fill("<img src=x>")
        press(tab, "Run")
        expect(tab.get_by_role("alert")).to_contain_text("<img src=x>", timeout=ATTACK_MS)
        tab.get_by_label("Target class").fill("toaster")
        press(tab, "Run")
        expect(tab.locator(".wb-headline")).to_contain_text("now sees “toaster”", timeout=ATTACK_MS)
        tab.page.reload()
        assert download(tab, "Adversarial PNG", tmp_path).stat().st_size
        assert tab.locator("img").evaluate_all("all => all.every(image => !image.complete || image.naturalWidth)")
        expect(switch(tab.page, "Runs").locator(".wb-runs label")).to_have_count(2)

        runs = visit("Runs", server=server)
        expect(runs.locator(".wb-runs label")).to_have_count(1)
        tick(runs, "gallery")
        expect(runs.get_by_alt_text("The patch", exact=True)).to_be_visible()
        expect(runs.get_by_role("button", name="Delete")).to_have_count(0)
        tab = switch(runs.page, "Patch", "Test")
        press(tab, "Try: the orange on its own model")
        expect(tab.get_by_text("Judging the saved patch")).to_be_visible()
        press(tab, "Stop")
        expect(tab.locator(".wb-headline")).to_contain_text("chose “orange”", timeout=ATTACK_MS)
