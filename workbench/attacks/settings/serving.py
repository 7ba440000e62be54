"""Settings of the server, and of the Space that runs one."""

import ipaddress
import os
import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from workbench.attacks.settings.base import FullPath, Options, Text
from workbench.platforms import in_a_space

_MODELS = "Hosted: the only models that visitors may use, with commas between. By default,"
_LIMITS = "Hosted: a YAML file of limits, in place of the usual ones."
_FLAVOURS = {"zerogpu": "zero-a10g", "cpu": "cpu-basic", "gpu": "t4-small"}


class ServeSettings(Options):
    """Serve the page (the default). Whenever other machines can reach it, it is hosted: safe for strangers."""

    kind = "ui"

    host: str | None = Field(None, min_length=1, description="The address to listen on. By default 127.0.0.1.")
    port: int | None = Field(None, description="By default, the first free one from 7860.")
    share: bool = Field(False, description="Also get a public https address, through Gradio's tunnel.")
    hosted: bool = Field(False, description="Be hosted even on 127.0.0.1, as behind a proxy.")
    login: str | None = Field(
        None, description="USER:PASSWORD for all visitors. WORKBENCH_LOGIN keeps it out of sight."
    )
    certificate: FullPath | None = Field(None, description="A TLS certificate. A phone gives its camera only to https.")
    key: FullPath | None = Field(None, description="Its private key.")
    models: Text | None = Field(None, description=f"{_MODELS} the catalogue's.")
    limits: FullPath | None = Field(None, description=_LIMITS)
    gallery: FullPath | None = Field(None, description="A folder of runs that everyone can open, and no one change.")

    @field_validator("login")
    @classmethod
    def _user_and_password(cls, given: str | None) -> str | None:
        login = given or os.environ.get("WORKBENCH_LOGIN") or None
        if login and not re.fullmatch(r"[^:]+:.+", login):
            raise ValueError("must be USER:PASSWORD")
        return login

    @model_validator(mode="after")
    def _files_that_fit(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("TLS needs both a certificate and its key")
        if missing := next((p for p in (self.certificate, self.key, self.gallery) if p and not p.exists()), None):
            raise ValueError(f"There is nothing at '{missing}'")
        return self

    @property
    def address(self) -> str:
        return self.host or ("0.0.0.0" if in_a_space() else "127.0.0.1")

    @property
    def is_hosted(self) -> bool:
        try:
            is_local = self.address == "localhost" or ipaddress.ip_address(self.address.strip("[]")).is_loopback
        except ValueError:
            is_local = False
        return self.hosted or self.share or in_a_space() or not is_local or bool(self.models or self.limits)


class DeploySettings(Options):
    """Assemble a Hugging Face Space that serves the page, and upload it."""

    kind = "deploy"
    positional = "space"

    space: str = Field(description="USER/NAME.")
    hardware: str = Field(
        "zerogpu", description="Of a new Space: zerogpu, cpu, gpu (a T4), or one of Hugging Face's own names."
    )
    include: Text | None = Field(None, description="Finished runs and patches for the gallery, with commas between.")
    models: Text | None = Field(None, description=f"{_MODELS} five small ones.")
    limits: FullPath | None = Field(None, description=_LIMITS)
    private: bool = Field(False, description="Make the Space visible to you alone.")
    dry_run: FullPath | None = Field(None, description="Write the Space to this folder, and upload nothing.")

    @field_validator("space")
    @classmethod
    def _a_name(cls, text: str) -> str:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text, re.ASCII):
            raise ValueError(f"must be USER/NAME, not '{text[:60]}'")
        return text

    @field_validator("hardware")
    @classmethod
    def _known_hardware(cls, text: str) -> str:
        from huggingface_hub import SpaceHardware

        if text.lower() not in (known := [*_FLAVOURS, *(flavour.value for flavour in SpaceHardware)]):
            raise ValueError(f"takes {', '.join(known)}, not '{text[:40]}'")
        return text.lower()

    @property
    def flavour(self) -> str:
        return _FLAVOURS.get(self.hardware, self.hardware)

    @property
    def family(self) -> str:
        return {"zero": "zerogpu", "cpu": "cpu"}.get(self.flavour.partition("-")[0], "gpu")
