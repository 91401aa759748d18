from typing_extensions import disjoint_base

from .worker import Team

@disjoint_base
class Chunk:
    @property
    def order(self) -> tuple[int, int]: ...
    def __init__(self, index: int, order: tuple[int, int]) -> None: ...

def join_chunks(chunks: list[Chunk], value_size: int, team: Team) -> list[memoryview]: ...
