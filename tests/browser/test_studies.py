import csv
import re

from playwright.sync_api import expect
from support import CAT

from .steps import ATTACK_MS, choose, download, press


def type_in(box, text):
    box.fill(text)
    box.press("Enter")


def test_a_study_is_estimated_run_and_shown_beside_the_published_figures(visit, tiny, tmp_path):
    tab = visit("Studies")
    choose(tab, "Study", re.compile("^lambda"))
    expect(tab.get_by_text("Success by the weight λ")).to_be_visible()
    type_in(tab.get_by_label("Models"), str(tiny("blip2-opt")))
    tab.locator(".token-remove").first.click()
    tab.get_by_label("Steps", exact=True).fill("3")
    tab.locator("#sweep-images input[type=file]").set_input_files([CAT])
    expect(tab.locator("#sweep-images")).to_contain_text("KB")
    tab.get_by_label("Estimate").check()
    press(tab, "Run")
    expect(tab.locator(".wb-banner")).to_contain_text("6 runs will take about", timeout=ATTACK_MS)
    tab.get_by_label("Estimate").uncheck()
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_have_text("All 6 runs finished.", timeout=ATTACK_MS)
    expect(tab.get_by_role("cell", name="96.9%")).to_be_visible()
    expect(tab.get_by_alt_text("Success by value_weight")).to_be_visible()
    assert len(list(csv.DictReader(download(tab, "Table (CSV)", tmp_path).open()))) == 6 * 5


def test_the_reference_is_shown_and_a_universal_preset_takes_the_bundled_photos(visit, tiny):
    tab = visit("VLM")
    type_in(tab.get_by_label("Model", exact=True), str(tiny("llava")))
    tab.get_by_text("More settings").click()
    steps = tab.get_by_label("The most steps")
    for preset, default, shown in (
        ("duap", "2000", "What the attack steered towards"),
        ("scmix", "400", "1 unseen picture"),
    ):
        choose(tab, "Preset", preset)
        expect(steps).to_have_value(default)
        steps.fill("2")
        press(tab, "Run")
        expect(tab.get_by_text(shown)).to_be_visible(timeout=ATTACK_MS)
