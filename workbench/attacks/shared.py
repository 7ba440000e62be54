"""What a run needs from an attack that trains one perturbation for many pictures."""

from abc import ABC, abstractmethod

from torch import Tensor

from workbench.engine.loop import Attack
from workbench.engine.training import Course
from workbench.events import Preview


class SharedMethod(Course, ABC):
    start: Tensor
    """1 x 3 x H x W levels."""
    batch_size: int
    pictures: int
    attack: Attack | None = None
    """That of the latest stage."""

    @abstractmethod
    def preview(self, levels: Tensor) -> Preview: ...

    def economise(self) -> str | None:
        """Need less memory from now on, and say how. None when there is nothing left to give up."""
        return None

    def stage_name(self, step: int) -> str:
        return ""

    def effort(self, step: int) -> float:
        """The cost of the steps up to this one, in any unit."""
        return step
