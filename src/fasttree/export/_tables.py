"""A table of texts, laid out for a terminal or a notebook. Its last column may be long."""

from typing import NamedTuple

from fasttree._describe.html import inert
from fasttree._describe.literals import LINE_WIDTH, folded, joined_lines

NARROWEST_LAST = 40  # characters left to the last column, however wide the others are


class TextTable(NamedTuple):
    """A title, rows of which the first is the header, and notes.

    A row is its short cells and the phrases of its last cell, between which a line may break.
    """

    title: str
    rows: list[tuple[list[str], list[str]]]
    notes: list[str]

    def text(self) -> str:
        """The table in aligned columns."""
        lines, starts = [self.title], aligned([cells for cells, _ in self.rows])
        for start, (_, phrases) in zip(starts, self.rows, strict=True):
            room = max(LINE_WIDTH - len(start), NARROWEST_LAST)
            parts = (part for phrase in phrases for part in folded(phrase, room))
            indent = "\n" + " " * len(start)
            lines.append((start + indent.join(joined_lines(parts, room))).rstrip())
        return "\n".join([*lines, *self.notes])

    def html(self) -> str:
        """The table as HTML, without scripts."""
        rows = []
        for position, (cells, phrases) in enumerate(self.rows):
            tag = "td" if position else "th"
            short = (
                f'<{tag} style="text-align:right;white-space:nowrap">{inert(cell)}</{tag}>'
                for cell in cells
            )
            last = f'<{tag} style="text-align:left">{inert(" ".join(phrases))}</{tag}>'
            rows.append(f"<tr>{''.join(short)}{last}</tr>")
        table = f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"
        title, *notes = (f"<p>{inert(line)}</p>" for line in (self.title, *self.notes))
        return f"<div>{title}{table}{''.join(notes)}</div>"


def aligned(rows: list[list[str]]) -> list[str]:
    """Each row's cells in right-aligned columns, with a gap after the last."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([*map(str.rjust, cells, widths, strict=True), ""]) for cells in rows]
