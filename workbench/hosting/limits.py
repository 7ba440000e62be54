"""What one visitor may ask of a hosted server."""

from pathlib import Path
from typing import Self

from pydantic import Field

from workbench.attacks.presets import checked, read_yaml
from workbench.attacks.settings.base import Options


class Limits(Options):
    kind = "limits"

    upload_megabytes: int = Field(200, ge=1, description="In one upload.")
    megapixels: int = Field(64, ge=1, description="In one picture or frame.")
    images: int = Field(200, ge=1, description="Pictures or videos in one folder.")
    video_seconds: int = Field(120, ge=1, description="In one video.")
    steps: int = Field(5000, ge=1, description="Steps or queries on one picture.")
    seconds: int = Field(300, ge=1, description="Of the device for one job, which is then stopped and judged.")
    jobs: int = Field(2, ge=1, description="Waiting or running, for each visitor.")
    jobs_an_address: int = Field(50, ge=1, description="The same for all visitors at one address, such as a class.")
    streams: int = Field(40, ge=1, description="Webcams at once, in all. A visitor has two.")
    visitor_megabytes: int = Field(1000, ge=1, description="Of uploads, and again of results, for each visitor.")
    disk_megabytes: int = Field(10_000, ge=1, description="In all. Past it, the oldest files go.")
    hours: float = Field(6, gt=0, description="After which uploads and results are deleted.")

    @classmethod
    def read(cls, file: Path | None) -> Self:
        return checked(cls, read_yaml(file) if file else {})
