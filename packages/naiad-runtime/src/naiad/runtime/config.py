"""One configuration for the autotuner to try."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Config:
    """Values for a kernel's parameters (`kwargs`) and for its options.

    `pre_hook` is given all arguments by name before each launch with this configuration.
    """

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
        ir_override: str | None = None,
    ) -> None:
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.pre_hook = pre_hook
        self.ir_override = ir_override

    def all_kwargs(self) -> dict[str, Any]:
        """The keywords that a launch with this configuration passes."""
        # Spelt out, since each launch calls this.
        keywords = {**self.kwargs}
        if self.num_warps is not None:
            keywords["num_warps"] = self.num_warps
        if self.num_ctas is not None:
            keywords["num_ctas"] = self.num_ctas
        if self.num_stages is not None:
            keywords["num_stages"] = self.num_stages
        if self.maxnreg is not None:
            keywords["maxnreg"] = self.maxnreg
        if self.ir_override is not None:
            keywords["ir_override"] = self.ir_override
        return keywords

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        return f"<Config {self}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Config):
            return NotImplemented
        return (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        # Values may be lists, which have no hash.
        values = self.all_kwargs().items()
        return hash(frozenset(item for item in values if isinstance(item[1], int | float | str)))
