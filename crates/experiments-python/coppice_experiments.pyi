"""Reads the experiments that `coppice experiment publish` put in shared memory."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal, Self, TypeAlias, final

__all__ = ["Answer", "Image", "Reader"]

_Attributes: TypeAlias = Mapping[str, str | int | float | bool | None]

@final
class Reader:
    """Follows the live image. Threads may share it, and it survives a fork."""

    def __new__(cls, folder: str | PathLike[str]) -> Self:
        """Raises FileNotFoundError if nothing is published there, and OSError if no image is usable."""

    def evaluate(self, parameter: str, attributes: _Attributes, *, at: float | None = None) -> Answer:
        """Asks the live image. `at` is as `time.time()` gives. Raises KeyError for an unknown parameter."""

    def current(self) -> Image:
        """The live image, for several answers that must agree with each other."""

    @property
    def generation(self) -> int: ...
    @property
    def rejection(self) -> str | None:
        """Why the image in use is not the live one."""

@final
class Image:
    """One published configuration, which never changes."""

    def evaluate(self, parameter: str, attributes: _Attributes, *, at: float | None = None) -> Answer: ...
    @property
    def revision(self) -> str: ...
    @property
    def parameters(self) -> list[str]: ...

@final
class Answer:
    @property
    def value(self) -> Any: ...
    @property
    def source(self) -> Literal["whitelist", "experiment", "launch", "default"]: ...
    @property
    def layer(self) -> str | None: ...
    @property
    def experiment(self) -> str | None: ...
    @property
    def group(self) -> str | None: ...
    @property
    def bucket(self) -> int | None: ...
