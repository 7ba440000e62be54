import csv
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from PIL import Image
from support import CAT, noise_image, pixels
from torch import nn

import workbench
from workbench.images import read_image


class Where(nn.Module):
    """Names the brightest quarter: 0 and 1 along the top, 2 and 3 along the bottom."""

    def forward(self, x):
        return 10 * torch.nn.functional.adaptive_avg_pool2d(x.mean(1), 2).flatten(1)


def film(path, images, rate=25, codec="libx264", times=None, rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, width=images[0].width, height=images[0].height)
        if times:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_image(image)
            if times:
                frame.pts, frame.time_base = times[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def lit_top_left():
    image = Image.new("RGB", (96, 64))
    image.paste((230, 120, 30), (0, 0, 48, 32))
    return image


def watch(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        return stream.codec_context.name, stream.average_rate, frames


def rows(run):
    return list(csv.DictReader((run.folder / "results.csv").open(encoding="utf-8")))


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.mp4", "libx264", Fraction(30000, 1001)),
        ("b.MOV", "libx264", 60),
        ("c.avi", "mpeg4", 12),
        ("d.avi", "libx264", 25),
    ],
)
def test_frames_rate_and_colours_are_kept(tmp_path, name, codec, rate):
    run = workbench.video(film(tmp_path / name, [lit_top_left()] * 11, rate, codec), Where(), input_size=32)
    name, kept_rate, frames = watch(run.video(name[0]))
    assert (name, frames[0].format.name, len(frames), float(kept_rate)) == (
        "h264",
        "yuv420p",
        11,
        pytest.approx(rate, 1e-3),
    )
    assert np.abs(pixels(frames[5].to_image())[60, 150] - (230, 120, 30)).max() < 8
    assert [(row["frame"], row["class_1"]) for row in rows(run)] == [(str(n), "0") for n in range(11)]


@pytest.mark.parametrize(("name", "codec"), [("v.mp4", "libx264"), ("v.avi", "mpeg4")])
def test_a_changing_frame_rate_is_kept(tmp_path, name, codec):
    times = [0, 40, 80, 400, 440, 920]
    run = workbench.video(film(tmp_path / name, [lit_top_left()] * 6, codec=codec, times=times), Where(), input_size=32)
    assert [round(1000 * frame.time) for frame in watch(run.video("v"))[2]] == times


@pytest.mark.parametrize(("rotation", "quarter"), [(-90, 1), (90, 2), (180, 3)])
def test_a_phone_video_is_turned_upright_for_the_model_and_the_viewer(tmp_path, rotation, quarter):
    run = workbench.video(film(tmp_path / "v.mov", [lit_top_left()] * 2, rotation=rotation), Where(), input_size=32)
    assert rows(run)[0]["class_1"] == str(quarter)
    shown = pixels(watch(run.video("v"))[2][0].to_image())
    width = 540 if rotation == 180 else 240
    assert shown[90 + 180 * (quarter // 2), width // 4 + width // 2 * (quarter % 2), 0] > 200


def test_a_virtual_patch_flips_a_real_model(tmp_path):
    run = workbench.video(
        film(tmp_path / "cat.mp4", [read_image(CAT).resize((320, 240))] * 3), patch="orange", angle=30, size=120
    )
    assert [(row["name_1"], row["clean_name"].split()[-1] in ("cat", "tabby")) for row in rows(run)] == [
        ("orange", True)
    ] * 3
    assert (run.summary.videos[0].successes, run.summary.videos[0].count) == (3, 3)


def test_a_folder_goes_on_past_a_bad_file_and_opens_no_playlist(tmp_path):
    film(tmp_path / "=good.mp4", [lit_top_left()] * 2)
    film(tmp_path / "other.avi", [lit_top_left()] * 3, codec="mpeg4")
    (tmp_path / "empty.mov").touch()
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.avi\n")
    run = workbench.video(tmp_path, Where(), input_size=32)
    assert [row["video"] for row in rows(run)] == ["'=good"] * 2 + ["other"] * 3
    assert [reason.split()[0] for reason in run.manifest.unreadable] == ["'empty.mov'", "'list.mp4'"]


def test_memory_does_not_grow_with_length(tmp_path):
    script = f"""
import psutil, torch, workbench
sizes = []
net = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
note = lambda _: sizes.append(psutil.Process().memory_info().rss)
workbench.video({str(film(tmp_path / "long.mp4", [lit_top_left()] * 500))!r}, net, input_size=32, on_event=note)
print(max(sizes[40:]) - sizes[40])
"""
    grown = int(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert grown < 40 * 2**20  # Keeping the frames would take over 400 MB.


def test_damage_late_in_a_file_keeps_the_frames_before_it(tmp_path):
    file = film(tmp_path / "v.mp4", [noise_image(96, 64, seed) for seed in range(30)])
    with av.open(str(file)) as container:
        place = list(container.demux())[20].pos
    content = bytearray(file.read_bytes())
    content[place : place + 8] = b"\xff" * 8
    file.write_bytes(content)
    lit_top_left().resize((8, 8)).save(tmp_path / "1-final.png")
    run = workbench.video(file, Where(), input_size=32, patch=tmp_path / "1-final.png")
    assert 10 < len(rows(run)) == len(watch(run.video("v"))[2]) <= 20
    assert len(run.manifest.unreadable) == 1
