import os
import signal
import subprocess
import sys
import time

import pytest
from support import CAT

import workbench
from workbench.cli import main


@pytest.mark.parametrize("arguments", [["--help"], ["vlm", "--help"], ["patch", "--help"], ["print", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "workbench", *arguments]
    output = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in output.stderr.splitlines()}
    assert "usage: workbench" in output.stdout
    assert "pydantic" in imported
    assert not imported & {"torch", "gradio", "transformers", "numpy"}


def test_with_no_flags_it_runs_on_the_samples(capsys):
    assert main(["classifier"]) == 0
    printed = capsys.readouterr().out
    assert "The model was fooled on 5 of 5 images: 100% (95% interval 56–100%)." in printed
    assert "timm/resnet50.tv_in1k" in printed


def test_a_model_that_resists_is_no_error(capsys):
    assert main(["classifier", f"--images={CAT}", "--model=resnet18", "--preset=fgsm", "--eps=1", "--target=859"]) == 0
    assert "toaster  " not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        (["vml"], "There is no command 'vml'"),
        (["vlm", "--setps", "3"], "There is no flag '--setps'; did you mean '--steps'"),
        (["vlm", "--target", "I", "am"], "'am' belongs to no flag"),
        (["vlm", "--target", ""], "The target is empty"),
        (["vlm", "--eps"], "expected one argument"),
        (["classifier", "--target", ""], "'target' is empty"),
        (["classifier", "--images", "absent"], "There is no file or folder"),
        (["classifier", "--images", __file__], "'test_cli.py' is not a JPEG"),
        (["classifier", "--model", "resnet18", "--target", "toastr"], "no class 'toastr'; did you mean 'toaster'"),
        (["classifier", "--targeted"], "has no targeted_label"),
        (["evaluate"], "The setting 'patch' is needed"),
        (["evaluate", "oragne"], "the bundled ones are orange"),
        (["evaluate", str(CAT)], "does not say which class it aims at"),
        (["video", __file__], "is not a readable mp4, mov or avi video"),
        (["print", "orange", "--sizes", "30"], "30 cm does not fit on A4 paper; the most is 18 cm"),
        (["print", "orange", "--sizes", "big"], "such as 5, 7.5, 12"),
    ],
)
def test_bad_input_gets_one_sentence_and_status_2(capsys, arguments, sentence):
    assert main(arguments) == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("workbench: ")
    assert sentence in last


def test_ctrl_c_acts_like_stop(tmp_path):
    ascii_pipe = os.environ | {"PYTHONIOENCODING": "ascii"}
    flags = [f"--images={CAT}", "--model=resnet18", "--preset=bim", "--steps=100000", f"--out={tmp_path}"]
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", "classifier", *flags], stdout=subprocess.PIPE, text=True, env=ascii_pipe
    ) as process:
        while process.poll() is None and not (tmp_path / "records" / "cat.json").exists():
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        printed, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    assert "Fooled" in printed
    assert workbench.open_run(tmp_path).record("cat").ended == "stopped"
