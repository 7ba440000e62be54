"""The page's own HTML, styles and script, from `templates/`."""

from importlib.resources import files
from typing import Any

from workbench.runs.markup import environment

widgets: Any = environment("workbench.ui").get_template("widgets.html").module


def resource(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")
