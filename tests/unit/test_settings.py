import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import InputError, cli
from workbench.attacks.presets import preset_names, read_preset, resolve
from workbench.attacks.settings import KINDS, ClassifierSettings, VlmSettings
from workbench.runs.reproduce import command_line


@pytest.mark.parametrize(
    ("eps", "echoed"),
    [
        *[(eps, "16/255") for eps in (16, "16", "16/255", 0.0627, " 16 / 255 ", 16.5, 16 / 255)],
        (1, "1/255"),
        ("255/255", "255/255"),
        (0.031, "8/255"),
        (0.03, "7/255"),
    ],
)
def test_linf_budgets(eps, echoed):
    assert resolve(VlmSettings, {"eps": eps}).eps == echoed


def test_l2_budgets_are_in_image_units():
    assert resolve(ClassifierSettings, {"norm": "L2", "eps": 3}).eps_levels == 765
    assert resolve(ClassifierSettings, {"norm": "l2"}).eps == "5"


@pytest.mark.parametrize(
    ("given", "sentence"),
    [
        ({"eps": "0"}, "'eps' must be a positive number"),
        ({"eps": "nan"}, "'eps' must be a positive number"),
        ({"eps": "0,03"}, "'eps' must be a positive number"),
        ({"eps": 0.001}, "smallest change that a file can hold"),
        ({"eps": 300}, "to 255/255"),
        ({"stpes": 3}, "There is no setting 'stpes'; did you mean 'steps'"),
        ({"steps": 0}, "'steps' should be greater than or equal to 1, not '0'"),
        ({"fit": "crop"}, "'fit' should be 'stock' or 'squash', not 'crop'"),
        ({"target": "  "}, "The target is empty"),
        ({"target": "a", "untargeted": True}, "not both"),
        ({"preset": "cropaa"}, "one of the presets fast, cia, cropa"),
        ({"momentum": 1}, "momentum must be below 1"),
    ],
)
def test_bad_settings_get_one_sentence(given, sentence):
    with pytest.raises(InputError, match=sentence) as error:
        resolve(VlmSettings, given)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in KINDS.values() for name in preset_names(kind)])
def test_every_preset_is_valid_and_described(kind, name):
    assert resolve(kind, {"preset": name} | ({"patch": "orange"} if kind.positional else {})).preset == name
    assert read_preset(kind, name).description


def test_cropa_has_the_published_settings():
    s = resolve(VlmSettings, {"preset": "cropa"})
    assert (s.eps_levels, s.step_levels, s.steps, s.start, s.update) == (16, 1, 2000, "noise", "steepest")
    assert (s.prompts_per_step, s.shift_every, s.shift_step, s.early_stop) == (1, 10, 0.01, False)


def test_a_flag_overrides_its_preset():
    s = resolve(VlmSettings, {"preset": "cropa", "steps": 7, "relative_step": 0.5})
    assert (s.steps, s.step_levels) == (7, 8)


def test_a_preset_file_as_people_write_it(tmp_path):
    preset = tmp_path / "mine.yaml"
    preset.write_bytes(b"\xef\xbb\xbfTarget: no\r\nStep-Size: 0.5/255\r\nearly_stop: yes\r\ntest_prompts: p.txt\r\n")
    s = resolve(VlmSettings, {"preset": preset})
    assert (s.target, s.step_levels, s.early_stop, s.test_prompts) == ("no", 0.5, True, tmp_path / "p.txt")
    assert resolve(VlmSettings, {"preset": preset, "untargeted": True}).target is None


@pytest.mark.parametrize(
    ("text", "sentence"), [("", "must hold settings"), ("eps: 4\n\tsteps: 2", "line 2, is not valid YAML")]
)
def test_a_broken_preset_file(tmp_path, text, sentence):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=sentence):
        resolve(VlmSettings, {"preset": tmp_path / "mine.yaml"})


@given(
    target=st.none() | st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).filter(str.strip),
    preset=st.sampled_from(["fast", "cropa", "multi-p", "duap", "single-p"]),
    changes=st.fixed_dictionaries(
        {},
        optional={
            "norm": st.sampled_from(["linf", "l2"]),
            "eps": st.integers(1, 255),
            "step_size": st.sampled_from([None, "0.5/255", "2"]),
            "relative_step": st.floats(0.01, 1),
            "prompt_count": st.none() | st.integers(1, 9),
            "early_stop": st.booleans(),
        },
    ),
)
def test_the_command_shown_gives_the_same_settings(target, preset, changes):
    settings = resolve(VlmSettings, {"preset": preset, "target": target, "untargeted": target is None, **changes})
    kind, flags = cli._parse(shlex.split(command_line(settings))[1:])
    assert resolve(KINDS[kind], flags) == settings
