"""A result's first rows as a table, in text and in HTML."""

import html
import shutil
import unicodedata
from dataclasses import dataclass

MOST_CHARACTERS = 40
# Control codes, and the marks that reorder the rest of a line.
ESCAPES = {
    code: chr(code).encode("unicode_escape").decode()
    for code in [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
}


@dataclass
class Column:
    """The name, the type and then the values, all as text that is safe at a terminal."""

    cells: list[str]
    is_number: bool

    @property
    def width(self) -> int:
        return max(map(_width, self.cells))

    def padded(self) -> list[str]:
        width = self.width
        gaps = [" " * (width - _width(cell)) for cell in self.cells]
        return [gap + cell if self.is_number else cell + gap for gap, cell in zip(gaps, self.cells, strict=True)]


def columns(described: list[tuple[str, str, bool]], rows: list[list[str | None]]) -> list[Column]:
    return [
        Column([_cell(text) for text in (name, kind, *(row[index] for row in rows))], is_number)
        for index, (name, kind, is_number) in enumerate(described)
    ]


def as_text(table: list[Column], summary: str) -> str:
    room = shutil.get_terminal_size((120, 0)).columns + 3
    shown: list[Column] = []
    for column in table:
        room -= column.width + 3
        if room < 0 and shown:
            summary += f"; {len(shown)} of {len(table)} columns shown"
            break
        shown.append(column)
    lines = [" │ ".join(cells).rstrip() for cells in zip(*(column.padded() for column in shown), strict=True)]
    lines.insert(2, "─┼─".join("─" * column.width for column in shown))
    return "\n".join([*lines, f"({summary})"])


def as_html(table: list[Column], summary: str) -> str:
    def row(index: int, tag: str) -> str:
        cells = (
            f'<{tag} style="text-align: {"right" if column.is_number else "left"}">'
            f"{html.escape(column.cells[index])}</{tag}>"
            for column in table
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row(index, "td") for index in range(2, len(table[0].cells)))
    return f"<table><thead>{row(0, 'th')}{row(1, 'td')}</thead><tbody>{body}</tbody></table><small>{summary}</small>"


def _cell(text: str | None) -> str:
    if text is None:
        return "NULL"
    return (text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS - 1] + "…").translate(ESCAPES)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
