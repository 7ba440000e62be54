"""The settings of an attack as a form. Five are in view; the rest are folded away."""

from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components import Component

from workbench import paths
from workbench.attacks.fields import SettingField, fields_of
from workbench.attacks.presets import preset_names, read_preset, resolve
from workbench.attacks.settings import DEFAULT_EPS, Settings
from workbench.errors import InputError
from workbench.models import catalogue
from workbench.ui.picture import Picture

# The page attacks one picture, into a folder of its own choosing.
_NOT_ON_THE_PAGE = ("out", "labels", "targeted", "batch_size")
# What a change of preset leaves as the user set it.
_THE_USERS_OWN = ("norm", "seed", "fit", "max_side", "device", "precision", "time_limit")


class Form:
    def __init__(self, settings: type[Settings], target_label: str, example: str) -> None:
        self.settings = settings
        kind, start = settings.kind, resolve(settings, {})
        self.picture = Picture(kind)
        models = [(entry.label, name) for name, entry in catalogue.BY_KIND[kind].items()]
        with gr.Group():
            model = gr.Dropdown(models, value=start.model, label="Model", allow_custom_value=True)
            with gr.Row(equal_height=True):
                target = gr.Textbox(example, label=target_label, max_lines=1, scale=3, min_width=130)
                self._untargeted = gr.Checkbox(label="Untargeted", elem_classes="wb-beside")
            with gr.Row():
                preset = gr.Dropdown(preset_names(settings), label="Preset", scale=3, min_width=130)
                eps = gr.Textbox(start.eps, label="Budget (eps)", max_lines=1, scale=2, min_width=145)
        with gr.Row():
            self.run = gr.Button("Run", variant="primary", scale=3, min_width=130)
            self.stop = gr.Button("Stop", interactive=False, scale=2, min_width=130)
        self._about = gr.Markdown(read_preset(settings, start.preset).description)
        self._loaded = gr.State(start.preset)
        self._fields: dict[str, Any] = {
            "images": self.picture.image,
            "model": model,
            "target": target,
            "untargeted": self._untargeted,
            "preset": preset,
            "eps": eps,
        }
        self._from_preset = []
        with gr.Accordion("More settings", open=False):
            for field in fields_of(settings):
                if field.name not in self._fields and field.name not in _NOT_ON_THE_PAGE:
                    self._fields[field.name] = _component(field, getattr(start, field.name))
                    if field.name not in _THE_USERS_OWN and field.type is not Path:
                        self._from_preset.append(field.name)

    @property
    def components(self) -> list[Component]:
        return list(self._fields.values())

    def wire(self, notice: gr.HTML) -> None:
        fields = self._fields
        self.picture.wire(notice)
        filled = [self._loaded, self._about, *map(fields.get, self._from_preset)]
        fields["preset"].input(self._load_preset, [fields["preset"], self._loaded], filled)
        fields["norm"].input(DEFAULT_EPS.get, fields["norm"], fields["eps"])
        self._untargeted.change(lambda on: gr.Textbox(interactive=not on), self._untargeted, fields["target"])

    def _load_preset(self, name: str, loaded: str) -> Any:
        if name == loaded:  # Passing through the box must not undo the user's changes.
            return gr.skip()
        values, description = resolve(self.settings, {"preset": name}), read_preset(self.settings, name).description
        return [name, description, *(_shown(getattr(values, field)) for field in self._from_preset)]

    def read(self, values: tuple[Any, ...]) -> Settings:
        given = dict(zip(self._fields, values, strict=True))
        if not given["images"]:
            raise InputError("There is no image; upload one or pick a sample.")
        given["images"] = self.picture.original(given["images"])
        untargeted, target = given.pop("untargeted"), given.pop("target") or ""
        given = {name: value for name, value in given.items() if value is not None}
        if not untargeted:
            given["target"] = target
        elif "untargeted" in self.settings.model_fields:
            given["untargeted"] = True
        return resolve(self.settings, given)

    def show(self, settings: Settings) -> dict[Component, Any]:
        """Fill the form from a job's settings, as after a reload."""
        values = {name: _shown(value) for name, value in settings} | {"untargeted": not settings.target}
        for name, value in settings:
            if isinstance(value, Path):
                values[name] = None if value.parent == paths.PROMPTS or not value.is_file() else str(value)
        values["images"] = values["images"] and self.picture.to_show(settings.images)
        return {component: values[name] for name, component in self._fields.items()} | {
            self._loaded: settings.preset,
            self._about: read_preset(self.settings, settings.preset).description,
        }

    @property
    def shown(self) -> list[Component]:
        """What `show` fills."""
        return [*self.components, self._loaded, self._about]


def _shown(value: Any) -> Any:
    return value if isinstance(value, bool) else "" if value is None else str(value)


def _component(field: SettingField, value: Any) -> Component:
    """Numbers are typed as text, which may be left empty and is checked by the settings alone."""
    label = field.name.replace("_", " ").capitalize()
    if field.type is Path:
        return gr.File(label=f"{label} (.txt or .csv)", file_types=[".txt", ".csv", ".tsv"], height=110)
    if field.type is bool:
        return gr.Checkbox(value, label=label, info=field.help)
    if field.choices:
        return gr.Radio(list(field.choices), value=value, label=label, info=field.help)
    return gr.Textbox(_shown(value), label=label, info=field.help, max_lines=1)
