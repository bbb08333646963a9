"""Constrained number types. Their bounds reject malformed result files."""

from typing import Annotated

from pydantic import Field

MAX_MAGNITUDE = 1e9
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Magnitude = Annotated[float, Field(ge=0, le=MAX_MAGNITUDE, strict=True)]
Count = Annotated[int, Field(ge=0, le=10**15, strict=True)]


SignedShare = Annotated[float, Field(ge=-1, le=1)]
