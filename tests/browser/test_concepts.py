import re

from playwright.sync_api import expect

from workbench import textures

from .steps import ATTACK_MS, choose, press


def test_an_uploaded_concept_at_a_layer_from_the_list(visit, tmp_path):
    tab = visit("Concept")
    choose(tab, "Model", "ResNet-18")
    choose(tab, "Layer", re.compile("^layer3$"))
    tab.get_by_text("More settings").click()
    for name, draw in (("my_concept", lambda n: textures.texture("dotted", n)), ("negatives", textures.clutter)):
        for n in range(24):
            draw(n).save(tmp_path / f"{name}{n}.jpg")
        tab.locator(f"#concept-{name} input[type=file]").set_input_files(sorted(tmp_path.glob(f"{name}*")))
        expect(tab.locator(f"#concept-{name}")).to_contain_text("KB")
    tab.get_by_label("The most steps").fill("6")
    tab.get_by_label("Concepts to test for entanglement").fill("")
    press(tab, "Run")
    expect(tab.locator(".wb-headline")).to_contain_text(re.compile(r"“my-concept”.*\+\d"), timeout=ATTACK_MS)
    expect(tab.get_by_role("img", name="Concept score by step")).to_be_visible()
    expect(tab.get_by_alt_text("A picture with the concept")).to_have_count(5)
    expect(tab.get_by_role("cell", name="Suppress my-concept")).to_be_visible()
    expect(tab.locator(".wb-code pre")).to_contain_text("--concept my-concept --direction add --layer layer3")
