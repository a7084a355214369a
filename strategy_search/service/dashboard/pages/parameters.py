"""What several pages take from their address."""

from typing import Annotated

from fastapi import Path, Query

Offset = Annotated[int, Query(ge=0, le=10**9)]
Number = Annotated[int, Path(ge=0, le=10**15)]
