"""Print for people. Text from dumps and users is never taken for markup or for terminal codes."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracemill.display.formats import markdown_table, markdown_text, plain
from tracemill.display.units import for_people, headings, shortened_apart

# In a pipe there is no width to fit, and a cut name cannot be searched for.
_UNLIMITED_WIDTH = 100_000
_NARROWEST_TEXT = 24


def console(file: IO[str] | None = None) -> Console:
    file = file or sys.stdout
    return Console(
        file=file,
        markup=False,
        emoji=False,
        highlight=False,
        # Left to itself, Rich would still send the codes for bold and dim.
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        width=None if file.isatty() else _UNLIMITED_WIDTH,
    )


def say(text: str = "", style: str = "", file: IO[str] | None = None, *, label: str = "") -> None:
    """A long line wraps under its own indent, or beside its label."""
    out, text = console(file), plain(text)
    body = text.lstrip(" ")
    margin = label + " " * (len(text) - len(body))
    if not margin:
        out.print(Text(body, style))
        return
    for line in Text(body, style).wrap(out, max(out.width - len(margin), _NARROWEST_TEXT)):
        line.rstrip()
        out.print(Text(margin) + line)
        margin = " " * len(margin)


def say_on_one_line(text: str, tail: str = "") -> None:
    """Cut the text to fit, and never its tail."""
    line, room = plain(text.replace("\n", " ")), max(console().width - cell_len(tail), _NARROWEST_TEXT)
    say((line if cell_len(line) <= room else set_cell_size(line, room - 1) + "…") + tail)


def tell(text: str, style: str = "") -> None:
    """Print a message, as opposed to a result."""
    say(text, style, sys.stderr)


def complain(text: str) -> None:
    # Not wrapped, so that a caret stays under its place in the SQL, and a path can be copied.
    console(sys.stderr).print(Text(plain(f"Error: {text}"), "red"), soft_wrap=True)


def print_table(
    columns: Sequence[str], rows: Sequence[Sequence[object]], file: IO[str] | None = None, *, indent: int = 0
) -> None:
    """Print rows in human units. Long text is shortened to fit, and numbers never are."""
    out = console(file)
    titles = headings(columns)
    cells = [[_cell(column, value) for column, value in zip(columns, row, strict=True)] for row in rows]
    is_text = [any(isinstance(row[index], str | list | dict) for row in rows) for index in range(len(columns))]
    widths = [max(map(cell_len, column)) for column in zip(titles, *cells, strict=True)]
    widths = _fitted(widths, is_text, out.width - indent)
    if indent and _total(widths) > out.width - indent:
        # Within a summary, a cramped table reads better than a screenful of records.
        titles = [title.replace("_", "\n", 1) for title in titles]
        widths = [
            max(map(cell_len, [*title.split("\n"), *column])) for title, *column in zip(titles, *cells, strict=True)
        ]
        widths = _fitted(widths, is_text, out.width - indent, _NARROWEST_TEXT // 2)
    if _total(widths) > out.width - indent and rows:
        _print_records(out, headings(columns), cells)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for title, width, holds_text in zip(titles, widths, is_text, strict=True):
        table.add_column(Text(plain(title)), width=width, no_wrap=True, justify="left" if holds_text else "right")
    short = [shortened_apart([row[index] for row in cells], width) for index, width in enumerate(widths)]
    for row in cells:
        table.add_row(*(Text(texts[cell]) for cell, texts in zip(row, short, strict=True)))
    _print_trimmed(out, table, indent)


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """Print an indented table within a summary, without the columns that are empty throughout."""
    if rows:
        columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
        print_table(columns, [[row[column] for column in columns] for row in rows], indent=4)


class Page:
    """A title, lines and tables, for the terminal or as Markdown."""

    def __init__(self, is_markdown: bool) -> None:
        self.is_markdown = is_markdown

    def title(self, text: str) -> None:
        if self.is_markdown:
            print(f"### {markdown_text(text)}\n")
        else:
            say(text, "bold")

    def line(self, text: str, style: str = "") -> None:
        """One that starts with two spaces belongs to the one before."""
        if self.is_markdown:
            # At the start of an item, these would open a heading, a quote or a list.
            item = re.sub(r"^(\d+(?=[.)] )|(?=[-+#>]))", r"\1\\", markdown_text(text.strip()))
            print(f"{'  ' * text.startswith('  ')}- {item}")
        else:
            say(f"  {text}".replace("\n", " "), style)

    def rows(self, rows: Sequence[Mapping[str, object]]) -> None:
        if not self.is_markdown:
            print_rows(rows)
        elif rows:
            columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
            cells = ([_cell(column, row[column]) for column in columns] for row in rows)
            print("", *markdown_table(headings(columns), cells), "", sep="\n")


def print_definitions(definitions: Mapping[str, str]) -> None:
    """Print names with their descriptions, which wrap."""
    _print_trimmed(console(), _definitions(definitions.items()), 0)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a function that takes the bytes done and to do; None if nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), label, BarColumn(), DownloadColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(sys.stderr), transient=True) as progress:
        task = progress.add_task(label, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


def _definitions(pairs: Iterable[tuple[str, str]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, description in pairs:
        table.add_row(Text(plain(name)), Text(plain(description)))
    return table


def _print_trimmed(out: Console, table: Table, indent: int) -> None:
    for line in out.render_lines(table, pad=False):
        text = Text.assemble(" " * indent, *((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        out.print(text, no_wrap=True)


def _cell(column: str, value: object) -> str:
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    return plain(re.sub(r"\s*\n\s*", " ", for_people(column, value)))


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + 2 * (len(widths) - 1)


def _fitted(widths: list[int], is_text: Sequence[bool], available: int, narrowest: int = _NARROWEST_TEXT) -> list[int]:
    """Cap the text columns at the greatest common width that fits."""
    cap = max(widths)
    while True:
        capped = [min(width, cap) if holds_text else width for width, holds_text in zip(widths, is_text, strict=True)]
        if _total(capped) <= available or cap <= narrowest:
            return capped
        cap = min(cap - 1, available)


def _print_records(out: Console, titles: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    """A line a column, for a table with too many columns for the screen."""
    for number, row in enumerate(cells, 1):
        out.rule(Text(f"row {number}"), align="left", style="dim")
        _print_trimmed(out, _definitions(zip(titles, row, strict=True)), 0)
