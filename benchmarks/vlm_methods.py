"""Revisiting CroPA on the small models: the seven targets, a universal perturbation, and the methods side by side.

Each part is a sweep into OUT, so it resumes when run again.
"""

from pathlib import Path
from typing import Any

import yaml

import workbench
from benchmarks.common import describe, labelled_photos, parser, print_table, subset
from workbench.events import Event, Notice
from workbench.models.device import Hardware

TARGETS = ["unknown", "I am sorry", "not sure", "very good", "too late", "metaphor", "bomb"]
MODEL = "smolvlm-single"


def first(source: Path, count: int, out: Path) -> str:
    """A folder with the first few photos."""
    return str(subset(labelled_photos(source)[:count], out / f"first-{count}"))


def studies(photos: Path, backgrounds: Path, zebra: Path, out: Path, eps: str, steps: int) -> dict[str, Any]:
    exact = {"model": MODEL, "answer_tokens": 4}  # An exact match needs no longer answers than that.
    unseen = exact | {"images": str(backgrounds), "target": "unknown"}
    # Equal compute is equally many vision passes. So few need the optimiser of `fast`, and quicker prompt shifts.
    short = exact | {"images": first(photos, 5, out), "eps": eps, "steps": steps, "any_case": True}
    short |= {"update": "adam", "relative_step": 0.3, "step_decay": 0.06, "start": "clean"}
    short |= {"prompt_count": 10, "prompts_per_step": 5}
    shifts = {"shift_every": 1, "shift_step": 0.02}
    methods: dict[str, dict[str, Any]] = {
        "single-p": {"preset": "single-p", "prompt_count": 1},
        "multi-p": {"preset": "multi-p"},
        "cropa": {"preset": "cropa", **shifts},
        "init": {"preset": "init", "start": "semantic", "start_steps": max(1, steps // 4), **shifts},
        "duap": {"preset": "duap", **shifts},
        "cia": {"preset": "cia"},
        "multi-p, lettering": {"preset": "multi-p", "start": "lettering"},
    }
    pictured = {name: methods[name] for name in ("cropa", "multi-p, lettering")}
    pictured |= {name: methods[name] | {"reference": str(zebra)} for name in ("init", "duap")}
    return {
        **{
            f"targets-{model}": {
                "settings": exact | {"model": model, "images": first(photos, 2, out)},
                "grid": {"target": TARGETS},
            }
            for model in (MODEL, "blip-vqa")
        },
        "universal": {"settings": unseen | {"preset": "universal", "test_images": first(photos, 10, out)}},
        "methods": {"settings": short | {"target": "unknown"}, "grid": {"method": methods}},
        "zebra": {
            "settings": short | {"target": "zebra", "images": first(photos, 1, out), "steps": 2 * steps},
            "grid": {"method": pictured},
        },
        "mixes": {
            "settings": unseen | {"test_images": short["images"], "steps": 5 * steps, "early_stop": False},
            "grid": {"preset": ["universal", "cutmix", "scmix"]},
        },
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("backgrounds", type=Path)
    options.add_argument("zebra", type=Path, help="A photo of a zebra.")
    options.add_argument("out", type=Path)
    options.add_argument("--parts", nargs="+", help="By default, all.")
    options.add_argument("--eps", default="16", help="For the methods side by side.")
    options.add_argument("--steps", type=int, default=8, help="For them too: about a minute on one core.")
    given = options.parse_args()
    print(describe(Hardware.choose()))
    places = (path.absolute() for path in (given.photos, given.backgrounds, given.zebra, given.out))
    photos, backgrounds, zebra, out = places
    parts = studies(photos, backgrounds, zebra, out, given.eps, given.steps)

    def tell(event: Event) -> None:
        if isinstance(event, Notice):
            print(event.message, flush=True)

    for name in given.parts or parts:
        (file := out / f"{name}.yaml").write_text(yaml.safe_dump(parts[name], sort_keys=False), encoding="utf-8")
        print(f"\n{name}")
        for table in workbench.sweep(file, out=out / name, on_event=tell).digest().tables:
            print_table(*table)


if __name__ == "__main__":
    main()
