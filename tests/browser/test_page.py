import re
import zipfile

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import expect
from support import CAT, pixels, run_snippet

from workbench.images import read_image

from .steps import ATTACK_MS, choose, code, download, press, upload

VLM_MS = 400_000


def start_long_job(tab):
    choose(tab, "Model", "ResNet-18")
    choose(tab, "Preset", "bim")
    tab.get_by_text("More settings").click()
    steps = tab.get_by_label("The most steps")
    expect(steps).to_have_value("10")
    steps.fill("100000")
    tab.get_by_label("Time limit").fill("60")  # So that a failing test does not hold the device.
    press(tab, "Run")
    expect(tab.get_by_text(re.compile(r"Step [1-9]\d+ of 100000"))).to_be_visible(timeout=ATTACK_MS)


def test_a_newcomer_fools_smolvlm_and_checks_it_with_the_snippet(visit, tmp_path):
    tab = visit("VLM")
    for label in ("Model", "Target answer", "Preset", "Budget (eps)"):
        expect(tab.get_by_label(label, exact=True)).to_be_in_viewport()
    expect(tab.get_by_role("button", name="Run", exact=True)).to_be_in_viewport(ratio=1)
    press(tab, "Run")
    expect(tab.get_by_role("img", name="Loss by step")).to_be_visible(timeout=VLM_MS)
    expect(tab.get_by_alt_text("The image as it stands")).to_be_visible()
    verdict = tab.locator(".wb-headline")
    expect(verdict).to_contain_text(re.compile("answered “unknown” to 4[4-8] of 48 unseen prompts"), timeout=VLM_MS)

    png = download(tab, "Adversarial PNG", tmp_path)
    assert np.abs(pixels(png) - pixels(read_image(CAT))).max() == 16
    answers = [line.rpartition(" -> ")[2].lower() for line in run_snippet(code(tab, 0), tmp_path)]
    assert len(answers) == 4
    assert answers.count("unknown") >= 3

    question = "Which animal is it? <i id=x>${6*7} {{value}}</i>"
    tab.get_by_placeholder("Ask both images").fill(question)
    press(tab, "Ask")
    cells = tab.locator("#vlm-reply td")
    expect(cells).to_have_text([question, re.compile("cat", re.I), re.compile("unknown", re.I)], timeout=ATTACK_MS)


def test_a_phone_photo_fools_a_classifier(visit, tmp_path):
    read_image(CAT).save(tmp_path / "IMG 1.heic")
    tab = visit("Classifier")
    upload(tab, tmp_path / "IMG 1.heic")
    expect(tab.locator("#classifier-image img")).to_have_js_property("naturalWidth", 451)
    tab.get_by_label("Budget (eps)").fill("4")
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_contain_text(re.compile("^Fooled.*now sees “toaster”"), timeout=ATTACK_MS)
    for figure in ("Clean. Grad-CAM", "Adversarial. Grad-CAM", "Perturbation", "Magnitude", "Spectrum"):
        expect(tab.get_by_alt_text(figure)).to_be_visible()

    png = download(tab, "Adversarial PNG", tmp_path)
    with zipfile.ZipFile(download(tab, "Whole run (zip)", tmp_path)) as run:
        assert run.read("adversarial/IMG 1.png") == png.read_bytes()
    assert run_snippet(code(tab, 0), tmp_path)[0].startswith("class 859:")
    assert (
        code(tab, 1)
        == "workbench classifier --images 'IMG 1.heic' --model resnet50 --target toaster --preset pgd --eps 4/255"
    )


def test_an_upload_reaches_the_attack_as_a_viewer_shows_it(visit, tmp_path):
    Image.new("RGBA", (40, 30), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    tab = visit("Classifier")
    tab.locator(".wb-samples button.thumbnail-item").nth(1).click()
    expect(tab.locator("#classifier-image img")).to_have_js_property("naturalWidth", 600)
    upload(tab, tmp_path / "clear.png")
    expect(tab.locator("#classifier-image img")).to_have_js_property("naturalWidth", 40)
    tab.get_by_label("Model", exact=True).focus()
    tab.get_by_label("Target class").focus()
    choose(tab, "Preset", "fgsm")
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_be_visible(timeout=ATTACK_MS)
    assert pixels(download(tab, "Adversarial PNG", tmp_path)).min() == 255 - 16


def test_jobs_queue_outlive_a_reload_and_stop(visit):
    first, second = visit("Classifier"), visit("Classifier")
    start_long_job(first)
    press(second, "Run")
    expect(second.get_by_text("1 job is ahead of yours")).to_be_visible()

    first.page.reload()
    expect(first.get_by_text(re.compile(r"Step \d+ of 100000"))).to_be_visible()
    expect(first.get_by_label("Preset", exact=True)).to_have_value("bim")
    press(first, "Stop")
    expect(first.get_by_text(re.compile(r"Stopped at step \d+; the best image so far was judged"))).to_be_visible()
    for tab in (first, second):
        expect(tab.locator(".wb-headline")).to_contain_text("Fooled", timeout=ATTACK_MS)


def test_bad_input_and_a_crash_leave_the_page_serving(visit, server, tmp_path):
    tab = visit("Classifier")
    alert = tab.get_by_role("alert")
    for target, sentence in (("", "is empty"), ("<b>toastr", "no class '<b>toastr'"), ("toastr", "mean 'toaster'")):
        tab.get_by_label("Target class").fill(target)
        press(tab, "Run")
        expect(alert).to_contain_text(sentence, timeout=ATTACK_MS)
    (tmp_path / "bad.png").write_text("not a picture")
    upload(tab, tmp_path / "bad.png")
    expect(alert).to_contain_text("That file is not a JPEG")

    tab.locator(".wb-samples button.thumbnail-item").nth(1).click()
    tab.get_by_label("Untargeted").check()
    start_long_job(tab)
    max(server.process.children(), key=lambda child: child.memory_info().rss).kill()
    expect(alert).to_contain_text("The system ended the job")

    tab.get_by_label("The most steps").fill("5")
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_contain_text("Fooled: the model saw “espresso”", timeout=ATTACK_MS)


def test_a_page_at_rest_asks_for_no_frames(visit):
    page = visit("VLM").page
    # Asking for frames meanwhile would itself keep the page from resting.
    page.add_init_script("const c = cancelAnimationFrame; cancelAnimationFrame = n => { window.rests = true; c(n) }")
    page.reload()
    page.wait_for_function("window.rests", polling=300, timeout=VLM_MS)
    first = page.evaluate("requestAnimationFrame(() => {})")
    page.wait_for_timeout(500)
    assert page.evaluate("requestAnimationFrame(() => {})") == first + 1


def test_the_server_listens_on_this_machine_only(server):
    listening = {c.laddr.ip for c in server.process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}
