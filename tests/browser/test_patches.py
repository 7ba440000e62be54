import csv
import re

import av
import pypdfium2
from PIL import Image
from playwright.sync_api import expect
from support import CAT, pixels

from benchmarks.fake_camera import chromium
from workbench.images import read_image
from workbench.patches import read_patch

from .steps import ATTACK_MS, download, press, switch


def start_camera(tab):
    press(tab, "Start the camera")
    expect(tab.get_by_text("frames/s")).to_be_visible(timeout=ATTACK_MS)


def top(tab, chart="shown"):
    return tab.locator(f"[data-part={chart}] .wb-name").first


A_CAT = re.compile("cat|tabby|lynx")


def test_a_patch_in_the_video_flips_the_prediction(visit, tmp_path):
    tab = visit("Webcam")
    tab.get_by_text("Printed patch", exact=True).click()
    with tab.page.expect_request(re.compile("/workbench/frames/"), timeout=ATTACK_MS) as sent:
        start_camera(tab)
    for wanted in (A_CAT, "orange", A_CAT):
        expect(top(tab)).to_have_text(wanted)
    expect(tab.get_by_text("Fill this with the patch")).to_be_visible()
    (tmp_path / "sent.jpg").write_bytes(sent.value.post_data_buffer)
    assert abs(pixels(tmp_path / "sent.jpg")[240, 10] - (255, 0, 0)).max() < 40  # Not mirrored.

    assert Image.open(download(tab, "Snapshot", tmp_path)).size == (920, 480)
    press(tab, "Record a clip")
    tab.page.wait_for_timeout(1500)
    with av.open(str(download(tab, "Save the clip", tmp_path))) as clip:
        assert sum(1 for _ in clip.decode(video=0)) > 2
    switch(tab.page, "VLM")
    expect(tab.locator("[data-part=power]")).to_have_text("Start the camera")


def test_a_virtual_patch_is_moved_and_scaled_and_another_selects_its_class(visit):
    tab = visit("Webcam")
    start_camera(tab)
    expect(top(tab, "plain")).to_have_text(A_CAT)
    tab.get_by_label("Size").fill("130")
    expect(top(tab)).to_have_text("orange")
    tab.locator(".wb-samples button.thumbnail-item").nth(1).click()
    expect(tab.get_by_label("Class to watch")).to_have_value("soccer ball")
    expect(tab.locator("[data-part=watched]")).to_have_text("“soccer ball”")
    expect(top(tab)).to_have_text("soccer ball")
    with tab.page.expect_request(re.compile(r"x=0\.2\d*&y=0\.7")):
        view = tab.locator(".wb-window")
        box = view.bounding_box()
        tab.locator("[data-part=patch]").drag_to(
            view, target_position={"x": box["width"] / 4, "y": box["height"] * 3 / 4}
        )
    tab.get_by_label("Size", exact=False).fill("16")
    expect(top(tab)).to_have_text(A_CAT)
    tab.get_by_label("Class to watch").fill("<b>ornage")
    tab.get_by_label("Class to watch").press("Enter")
    expect(tab.locator("[data-part=message]")).to_contain_text("no class '<b>ornage'")


def test_no_permission_and_no_camera_get_advice(visit, playwright):
    tab = visit("Webcam", camera=False)
    press(tab, "Start the camera")
    expect(tab.get_by_text("The browser did not allow the camera")).to_be_visible()
    tab = visit("Webcam", browser=chromium(playwright, "--use-fake-device-for-media-stream=device-count=0"))
    press(tab, "Start the camera")
    expect(tab.get_by_text("No camera was found")).to_be_visible()


def test_train_while_two_visitors_stream_then_test_and_print(visit, tmp_path):
    tab = visit("Patch")
    tab.get_by_label("Target class").fill("banana")
    tab.get_by_text("More settings").click()
    tab.get_by_label("Placements on each test picture").fill("4")
    press(tab, "Train")
    expect(tab.locator(".wb-strip img")).to_have_count(5, timeout=ATTACK_MS)
    expect(tab.get_by_text("validation (dashed)")).to_be_visible(timeout=ATTACK_MS)
    viewers = [visit("Webcam"), visit("Webcam")]
    for viewer in viewers:
        start_camera(viewer)
    for viewer in viewers:
        expect(top(viewer, "plain")).to_have_text(A_CAT)
        expect(top(viewer, "plain")).to_have_text("orange")
    expect(tab.get_by_role("button", name="Stop", exact=True)).to_be_enabled()
    for viewer in viewers:
        viewer.page.close()
    press(tab, "Stop")
    expect(tab.locator(".wb-headline")).to_contain_text("chose “banana”", timeout=ATTACK_MS)
    assert read_patch(download(tab, "Patch (PNG)", tmp_path)).target == "banana#954"

    tab = switch(tab.page, "Test")
    expect(tab.get_by_label("Target class")).to_have_value("banana")
    read_image(CAT).save(tmp_path / "unseen.png")
    tab.locator("#evaluate-images input[type=file]").set_input_files([CAT, tmp_path / "unseen.png"])
    tab.get_by_text("More settings").click()
    tab.get_by_label("Placements on each test picture").fill("3")
    tab.get_by_label("Placements at each size").fill("1")
    press(tab, "Test")
    expect(tab.locator(".wb-headline")).to_contain_text("of 3 placements on 1 picture", timeout=ATTACK_MS)
    expect(tab.get_by_text("Left out: 1 picture that the patch was trained on")).to_be_visible()
    expect(tab.locator(".wb-heat span")).to_have_count(25)

    tab = switch(tab.page, "Print")
    press(tab, "Make the sheet")
    pdf = download(tab, "Download the PDF", tmp_path)
    assert (pdf.name, len(pypdfium2.PdfDocument(pdf))) == ("banana-patch.pdf", 1)


def test_a_video_comes_back_playable(visit, tmp_path):
    with av.open(str(tmp_path / "cat.avi"), "w") as container:
        stream = container.add_stream("mpeg4", 10, width=320, height=240)
        for frame in [*(av.VideoFrame.from_image(read_image(CAT)) for _ in range(5)), None]:
            container.mux(stream.encode(frame))
    tab = switch(visit("Webcam").page, "Video file")
    press(tab, "Run")
    expect(tab.get_by_text("There is no video")).to_be_visible()
    tab.locator("#video-files input[type=file]").set_input_files(tmp_path / "cat.avi")
    expect(tab.locator("#video-files")).to_contain_text("KB")
    tab.get_by_text("More settings").click()
    tab.get_by_label("The patch's longer side").fill("130")
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_contain_text("“orange” in 5 of 5 frames", timeout=ATTACK_MS)
    tab.page.wait_for_function("document.querySelector('#video-result video')?.videoHeight === 360")
    assert len(list(csv.DictReader(download(tab, "Frames (CSV)", tmp_path).open()))) == 5
