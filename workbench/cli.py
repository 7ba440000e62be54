"""The `workbench` command. Nothing heavy is imported until the arguments are known to be good."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from workbench import paths
from workbench.attacks.fields import SettingField, fields_of
from workbench.attacks.presets import checked, preset_names, read_preset, resolve
from workbench.attacks.routes import holds_no_patch, routed
from workbench.attacks.settings import (
    TASKS,
    ApplySettings,
    ClassifierSettings,
    EvaluateSettings,
    ImagesSettings,
    QuerySettings,
    Settings,
    SheetSettings,
    SweepSettings,
    TransferSettings,
    VlmSettings,
)
from workbench.attacks.settings.base import Options
from workbench.attacks.settings.serving import DeploySettings, ServeSettings
from workbench.errors import InputError, did_you_mean, explain, out_of_memory
from workbench.models import catalogue
from workbench.version import __version__

_MAIN = (
    "images",
    "model",
    "target",
    "untargeted",
    "targeted",
    "concept",
    "direction",
    "layer",
    "weight",
    "labels",
    "preset",
    "eps",
    "size",
    "patch",
    "surrogates",
    "victims",
    "map",
    "paired",
    "queries",
    "fail_under",
    "defences",
    "scheduler",
    "out",
)
_OPTIONS: list[type[Options]] = [ServeSettings, *TASKS.values(), SheetSettings, ApplySettings, DeploySettings]
_COMMANDS = {options.kind: options for options in _OPTIONS}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 when the run finished, fooled or not; 2 for bad input; 1 when memory ran out or a gate failed."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has no "∞".
        sys.stdout.reconfigure(errors="replace")
    atexit.register(gc.freeze)  # Or leaving would take a second, for a last collection.
    try:
        command, given = _parse(list(sys.argv[1:] if arguments is None else arguments))
        return _perform(command, given)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if not isinstance(error, InputError) and not out_of_memory(error):
            raise
        print(f"workbench: {explain(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1


def _perform(command: str, given: dict[str, Any]) -> int:
    if command == "ui":
        from workbench.ui.server import serve

        serve(checked(ServeSettings, given))
    elif command == "deploy":
        deploying = checked(DeploySettings, given)
        from workbench.hosting.space import deploy

        print(deploy(deploying))
    elif issubclass(kind := _COMMANDS[command], Settings):
        targets = given.pop("targets_file", None)
        settings = resolve(*routed(kind, given))
        from workbench.runs.sweeps.plan import targets_plan
        from workbench.terminal import run_in_terminal

        return run_in_terminal(settings, targets_plan(Path(targets).expanduser(), given) if targets else None)
    elif kind is SheetSettings:
        sheet = checked(SheetSettings, given)
        from workbench.runs.patches.sheet import write_sheet

        print(f"Saved {write_sheet(sheet)}. Print it at 100%, and check the ruler.")
    else:
        applying = checked(ApplySettings, given)
        from workbench.runs.applying import apply_universal

        written, unreadable = apply_universal(applying)
        print(*(f"Left out: {reason}" for reason in unreadable), f"Saved {len(written)} in {applying.out}.", sep="\n")
    return 0


def _parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments = ["ui", *arguments]
    command = arguments[0]
    if not command.startswith("-") and command not in _COMMANDS:
        raise InputError(f"There is no command '{command}'{did_you_mean(command, _COMMANDS)}")
    settings = _COMMANDS.get(command)
    parsed, unknown = _parser().parse_known_args(arguments)
    given = vars(parsed)
    # These two have flags of their own, so the arguments are read again.
    if settings is ClassifierSettings and routed(ClassifierSettings, given)[0] is QuerySettings:
        return _parse([QuerySettings.kind, *arguments[1:]])
    if settings is EvaluateSettings and "patch" not in given and any(map(holds_no_patch, unknown)):
        return _parse([ImagesSettings.kind, *arguments[1:]])
    if settings and settings.positional and settings.positional not in given and unknown and unknown[0][:1] != "-":
        given[settings.positional] = unknown.pop(0)
    if unknown:
        flags = [field.flag for field in fields_of(settings)] if settings else []
        word = unknown[0].partition("=")[0]
        if not word.startswith("-"):
            raise InputError(f"'{word}' belongs to no flag; put quotes around a value that has spaces.")
        raise InputError(f"There is no flag '{word}'{did_you_mean(word, flags)}")
    return command, given


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="workbench", description="Test vision models against adversarial images.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for kind, settings in _COMMANDS.items():
        first = (settings.positional or "").upper() or "[--images PATH] [--model MODEL] [--target TARGET]"
        if settings is ServeSettings:
            first = "[--host HOST] [--port N]"
        if settings is TransferSettings:
            first = "[RUNS | --images PATH --surrogates MODELS] [--victims MODELS]"
        command = commands.add_parser(
            kind,
            help=settings.__doc__,
            description=settings.__doc__,
            usage=f"workbench {kind} {first} [more flags]",
            epilog=_epilogue(settings) if issubclass(settings, Settings) else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        more = command.add_argument_group("more settings (a flag overrides the preset)")
        for field in fields_of(settings):
            others = [flag for name, flag in settings.other_flags.items() if name == field.name]
            main = field.name in (*_MAIN, settings.positional) or not issubclass(settings, Settings)
            (command if main else more).add_argument(field.flag, *others, **_flag(field))
        if settings is VlmSettings:
            about = "A text file with one target a line. Each gets a run, and all get one table."
            more.add_argument("--targets-file", "--prompt_file", metavar="PATH", help=about)
    return parser


def _flag(field: SettingField) -> dict[str, Any]:
    """Values stay text here: the settings check them, in the same words for every caller."""
    if field.type is bool:
        return {"action": argparse.BooleanOptionalAction, "help": field.help}
    if field.name == "include":
        return {"action": "append", "metavar": "RUN", "help": field.help}
    shown = (
        field.name in (*_MAIN, "sizes", "paper", "hardware") and isinstance(field.default, str | int) and field.default
    )
    metavar = "|".join(field.choices) or {Path: "PATH", int: "N", float: "X"}.get(field.type)
    return {
        "metavar": metavar,
        "help": field.help.replace("%", "%%") + (f" Default: {field.default}." if shown else ""),
    }


def _epilogue(settings: type[Settings]) -> str:
    presets = "".join(f"\n  {name:16}{read_preset(settings, name).description}" for name in preset_names(settings))
    models = "".join(f"\n  {name:15} {entry.described}" for name, entry in catalogue.for_kind(settings.kind).items())
    if settings is SweepSettings:
        return f"studies: {', '.join(sorted(path.stem for path in paths.STUDIES.glob('*.yaml')))}"
    if "model" in settings.unused and settings is not TransferSettings:
        return ""
    return f"presets:{presets}\n\n" * bool(presets) + f"short names of models:{models}"
