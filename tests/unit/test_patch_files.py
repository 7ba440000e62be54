import random
import shutil

import numpy as np
import pypdfium2
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import noise_image, picture_folder, pixels

import workbench
from workbench.attacks.backgrounds import Backgrounds, Split
from workbench.attacks.patch.defaults import own_model, own_target
from workbench.attacks.presets import resolve
from workbench.attacks.settings import PatchSettings
from workbench.cli import main
from workbench.models.classes import Classes
from workbench.patches import bundled_patches, patch_bytes, read_patch
from workbench.samples import find_samples


def test_a_patch_remembers_its_aim_and_its_pixels(tmp_path):
    image = noise_image(9, 5).convert("RGBA")
    image.putpixel((0, 0), (1, 2, 3, 0))
    (tmp_path / "patch.png").write_bytes(patch_bytes(image, "resnet18,vit-small", "café#3"))
    patch = read_patch(tmp_path)
    assert (own_model(patch, None), own_target(patch, None)) == ("resnet18,vit-small", "café#3")
    assert np.array_equal(pixels(patch.image), pixels(image))


def test_a_file_cannot_choose_a_model_outside_the_catalogue(tmp_path):
    (tmp_path / "p.png").write_bytes(patch_bytes(noise_image(4, 4).convert("RGBA"), "someone/something", "0"))
    with pytest.raises(workbench.InputError, match="was trained for 'someone/something'"):
        own_model(read_patch(tmp_path / "p.png"), None)
    assert own_model(read_patch(tmp_path / "p.png"), "resnet50") == "resnet50"


@pytest.mark.parametrize(("name", "index"), [("2-Crane.PNG", 2), ("1-crane.png", 1), ("7-hair-spray.png", 0)])
def test_a_published_patch_is_named_for_its_class(tmp_path, name, index):
    noise_image(4, 4).save(tmp_path / name)
    assert Classes(["hair spray", "crane", "crane"]).find(read_patch(tmp_path / name).target) == index


@pytest.mark.parametrize("name", bundled_patches())
def test_each_bundled_patch_has_its_recipe(name):
    patch = read_patch(name)
    recipe = resolve(PatchSettings, {"preset": str(patch.path.with_suffix(".yaml"))})
    assert (recipe.model, recipe.size, recipe.camera) == (patch.model, patch.image.width, True)
    assert patch.target.startswith(recipe.target + "#")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = picture_folder(tmp_path_factory.mktemp("many"), 40, (4, 4))
    for index in range(40):
        shutil.copy(folder / f"{index}.png", folder / f"copy-{index}.png")
    return find_samples(folder)


@given(st.integers(0, 1000), st.booleans())
def test_no_picture_lies_in_two_sets_even_as_a_copy(many, seed, own_test):
    split = Split.of(many, many[:5] if own_test else None, seed)
    sets = [{sample.path.read_bytes() for sample in part} for part in (split.train, split.validation, split.test)]
    assert [len(part) for part in sets] == ([31, 4, 5] if own_test else [32, 4, 4])
    assert len(set.union(*sets)) == 40


@pytest.mark.parametrize(("paper", "width"), [("a4", 21), ("Letter", 21.59)])
def test_the_sheet_has_true_sizes(tmp_path, paper, width):
    Image.new("RGB", (40, 20), "red").save(tmp_path / "wide.png")
    pdf = workbench.print_sheet(tmp_path / "wide.png", sizes=[3, 7.5, 18, 18, 17], paper=paper, out=tmp_path / "s.pdf")
    found = []
    for page in pypdfium2.PdfDocument(pdf):
        drawn = pixels(page.render(scale=50 * 2.54 / 72).to_pil())  # 50 pixels a centimetre
        assert drawn.shape[1] / 50 == pytest.approx(width, abs=0.03)
        red = ndimage.find_objects(ndimage.label((drawn[..., 0] > 200) & (drawn[..., 1] < 60))[0])
        found += [((x.stop - x.start) / 50, (y.stop - y.start) / 50) for y, x in red]
        ruler = (drawn[-92:-88, :600].min((0, 2)) < 230).nonzero()[0]
        assert (ruler[ruler < 590].max() - ruler.min()) / 50 == pytest.approx(10, abs=0.05)
    assert np.allclose(sorted(found), [(size, size / 2) for size in (3, 7.5, 17, 18, 18)], atol=0.05)


def test_printing_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert [main(["print", "orange", *more]) for more in ([], [], ["--out", "orange.pdf"])] == [0, 0, 2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["orange-2.pdf", "orange.pdf"]
    assert "already exists" in capsys.readouterr().err


def test_backgrounds_that_teach_most_come_up_most(tmp_path):
    for level in range(20):
        Image.new("RGB", (8, 8), (level,) * 3).save(tmp_path / f"{level}.png")
    backgrounds, dice, drawn = Backgrounds(find_samples(tmp_path), 8), random.Random(0), []
    for _ in range(100):
        levels = (255 * backgrounds.frames(dice, 4, (8, 8))[:, 0, 0, 0]).round().tolist()
        backgrounds.note(0.3 * (torch.tensor(levels) == 7))
        drawn += levels
    assert 0.4 < drawn[200:].count(7) / 200 < 0.65
    assert set(drawn) == set(range(20))


def test_the_users_own_patch_comes_before_a_bundled_one_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture_folder(tmp_path / "orange", 1, (7, 7))
    assert read_patch("orange").image.size == (80, 80)
    (tmp_path / "orange" / "0.png").rename(tmp_path / "orange" / "patch.png")
    assert read_patch("orange").image.size == (7, 7)
