from typing_extensions import disjoint_base

from fasttree._core.records import Rules

from .chunk import Chunk
from .planning import Plan
from .worker import Team

@disjoint_base
class Grower:
    @property
    def chunks(self) -> list[Chunk]: ...
    def __init__(
        self, plan: Plan, rules: Rules, team: Team, weight_unit: float, value_unit: float
    ) -> None: ...
    def grow(self) -> None: ...
