"""Settings as a form. A panel puts a few in view; the rest are folded away."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from workbench import paths
from workbench.attacks.fields import SettingField, fields_of
from workbench.attacks.presets import preset_names, read_preset, resolve
from workbench.attacks.settings import DEFAULT_EPS, Settings
from workbench.attacks.settings.own_model import OwnModelSettings
from workbench.hosting.admission import OPERATORS_OWN
from workbench.models import catalogue
from workbench.ui.desk import Desk

# What a change of preset leaves as the user set it.
_THE_USERS_OWN = ("norm", "seed", "max_side", "device", "precision", "time_limit")


def _as_typed(value: Any) -> Any:
    return value if isinstance(value, bool) else "" if value is None else str(value)


def _plain(text: str) -> str:
    return re.sub(r"([<>\[\]*_`$!])", r"\\\1", text)


def _as_upload(path: Path | None) -> str | None:
    return str(path) if path and path.is_file() and not path.is_relative_to(paths.ASSETS) else None


@dataclass(frozen=True)
class _Input:
    component: Any
    read: Callable[[Any], Any]
    """From the component's value to the setting's. None leaves the setting out."""
    show: Callable[[Any], Any]
    of: str
    """The setting that it shows."""


class Form:
    def __init__(self, settings: type[Settings], desk: Desk) -> None:
        self.settings, self.desk, self.is_hosted = settings, desk, desk.limits is not None
        self._fields = {field.name: field for field in fields_of(settings)}
        self._needed = {name: "…" for name, field in settings.model_fields.items() if field.is_required()}
        self.start = resolve(settings, self._needed)
        self._inputs: dict[str, _Input] = {}
        self._in_presets = {
            key for name in preset_names(settings, own=False) for key in read_preset(settings, name).values
        }
        self._from_preset: list[str] = []
        self._wirings: list[Callable[[gr.HTML], object]] = []
        self.adjust: Callable[[dict[str, Any]], dict[str, Any]] = dict
        """A last say over the values read, for inputs that are not one setting each."""

    def add(
        self,
        name: str,
        component: Any,
        read: Callable[[Any], Any] = lambda value: value,
        show: Callable[[Any], Any] = _as_typed,
        wire: Callable[[gr.HTML], object] | None = None,
        of: str | None = None,
    ) -> Any:
        self._inputs[name] = _Input(component, read, show, of or name)
        self._wirings += [wire] if wire else []
        if self.is_hosted and name in (*OPERATORS_OWN, *OwnModelSettings.described, "place"):
            component.visible = False
        if name in ("model", "surrogates", "victims") and isinstance(component, gr.Dropdown):
            self.desk.offer(component)
        return component

    def text(self, name: str, label: str, min_width: int = 110, **look: Any) -> gr.Textbox:
        box = gr.Textbox(_as_typed(getattr(self.start, name)), label=label, max_lines=1, min_width=min_width, **look)
        self.add(name, box)
        return box

    def model(self, start: str | None = None, several: bool = False) -> gr.Dropdown:
        box = model_box(self.settings.kind, start or str(self.start.model), several)
        if several:
            self.add("model", box, lambda names: ",".join(names or ()), lambda names: (names or "").split(","))
        else:
            self.add("model", box)
        return box

    def preset(self, **look: Any) -> None:
        self.add("preset", gr.Dropdown(self._presets(), label="Preset", **look))

    def _presets(self) -> list[str]:
        return preset_names(self.settings, own=not self.is_hosted)

    def finish(self, verb: str = "Run", leave_out: Sequence[str] = (), first: Callable[[], object] = tuple) -> None:
        """Add the buttons, and every setting that is not in view yet, after any that `first` adds."""
        with gr.Row():
            self.run = gr.Button(verb, variant="primary", scale=3, min_width=130)
            self.stop = gr.Button("Stop", interactive=False, scale=2, min_width=130)
        self._about = gr.Markdown(read_preset(self.settings, self.start.preset).description)
        self._loaded, self._listed = gr.State(self.start.preset), gr.State(self._presets())
        with gr.Accordion("More settings", open=False):
            first()
            for name in self._fields:
                if name not in self._inputs and name not in ("out", "preset", *leave_out):
                    self.add_field(name)

    def add_field(self, name: str, component: Component | None = None) -> None:
        field = self._fields[name]
        show = _as_upload if field.type is Path else _as_typed
        # Other settings take empty text for "none"; an empty target is refused, lest it be a slip.
        read = (lambda text: text or None) if name == "target" else (lambda value: value)
        self.add(name, component or _component(field, getattr(self.start, name)), read, show)
        if name in self._in_presets and name not in _THE_USERS_OWN and field.type is not Path:
            self._from_preset.append(name)

    def __getitem__(self, name: str) -> Any:
        return self._inputs[name].component

    @property
    def components(self) -> list[Component]:
        return [entry.component for entry in self._inputs.values()]

    def wire(self, notice: gr.HTML) -> None:
        for wire in self._wirings:
            wire(notice)
        if "preset" in self._inputs:
            filled = [self._loaded, self._about, *(self[name] for name in self._inputs if name in self._fields)]
            self["preset"].input(self._load_preset, [self["preset"], self._loaded], filled)
            if not self.is_hosted:  # One may have been saved since the page was built.
                self["preset"].focus(self._newer_presets, self._listed, [self._listed, self["preset"]])

    def _newer_presets(self, listed: list[str]) -> Any:
        return gr.skip() if (names := self._presets()) == listed else (names, gr.Dropdown(names))

    def wire_budget(self) -> None:
        self["norm"].input(DEFAULT_EPS.get, self["norm"], self["eps"])

    def _load_preset(self, name: str, loaded: str) -> Any:
        if name == loaded:  # Passing through the box must not undo the user's changes.
            return gr.skip()
        values, (now, before) = (
            resolve(self.settings, self._needed | {"preset": name}),
            (read_preset(self.settings, preset) for preset in (name, loaded)),
        )
        # A saved preset may set more than the bundled ones do, and leaving it takes that back.
        own = [p for p in (now, before) if p.name not in preset_names(self.settings, own=False)]
        fields = [*self._from_preset, *(key for p in own for key in p.values if key in self._inputs)]
        filled = {self[field]: self._inputs[field].show(getattr(values, field)) for field in fields}
        return filled | {self._loaded: name, self._about: _plain(now.description)}

    def read(self, values: tuple[Any, ...]) -> Settings:
        given = {name: entry.read(value) for (name, entry), value in zip(self._inputs.items(), values, strict=True)}
        return self.desk.read(
            self.settings, {name: value for name, value in self.adjust(given).items() if value is not None}
        )

    def show(self, settings: Settings) -> dict[Component, Any]:
        """Fill the form from a job's settings, as after a reload."""
        values = dict(settings) | {"untargeted": not settings.target}
        values["folder"] = values["images"] if values.get("universal") else None
        return {entry.component: entry.show(values[entry.of]) for entry in self._inputs.values()} | {
            self._loaded: settings.preset,
            self._about: _plain(read_preset(self.settings, settings.preset).description),
        }

    @property
    def shown(self) -> list[Component]:
        """What `show` fills."""
        return [*self.components, self._loaded, self._about]


def model_choices(kind: str) -> list[tuple[str, str]]:
    """The catalogue's, and the state dicts that have been described before."""
    offered = catalogue.for_kind(kind)
    own = sorted(paths.data_folder("models").glob("[!.]*")) if offered is not catalogue.VLMS else []
    return [(entry.described, name) for name, entry in offered.items()] + [(path.name, str(path)) for path in own]


def model_box(kind: str, start: str, several: bool = False, **look: Any) -> gr.Dropdown:
    label, value = ("Models", [start]) if several else ("Model", start)
    return gr.Dropdown(
        model_choices(kind), value=value, label=label, allow_custom_value=True, multiselect=several, **look
    )


def _component(field: SettingField, value: Any) -> Component:
    """Numbers are typed as text, which may be left empty and is checked by the settings alone."""
    label = field.name.replace("_", " ").capitalize().replace("Map", "MAP").replace("relu", "ReLU")
    if field.type is Path:
        kinds = [".json" if field.name == "questions" else ".txt", ".csv", ".tsv"]
        return gr.File(label=f"{label} ({kinds[0]} or .csv)", file_types=kinds, height=110)
    if field.type is bool:
        return gr.Checkbox(value, label=label, info=field.help)
    if field.choices:
        return gr.Radio(list(field.choices), value=value, label=label, info=field.help)
    return gr.Textbox(_as_typed(value), label=label, info=field.help, max_lines=1)
