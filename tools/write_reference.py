"""Write docs/views.md from the SQL files' comments, and docs/commands.md from the commands' help."""

from itertools import groupby
from pathlib import Path

import typer

from tracemill.cli.main import app
from tracemill.lake.catalog import public_views

DOCS = Path(__file__).parent.parent / "docs"


def views_page():
    lines = [
        "# Views",
        "",
        "<!-- Written by `make docs` from the comments in sql/. -->",
        "",
        "Units are in the names: `_ns`, `_cycles`, `_bytes`, `_gb_s` (1e9 bytes a second) and `_db`. Unknown is NULL.",
        "Relations named `raw_*` and `stg_*` are private, and may change.",
        "",
    ]
    for topic, views in groupby(public_views().values(), lambda view: view.topic):
        lines.append(f"- **{topic}**: " + ", ".join(f"[{view.name}](#{view.name})" for view in views))
    for view in public_views().values():
        lines += ["", f"## {view.name}", "", view.description, "", "| Column | Meaning |", "|---|---|"]
        lines += [f"| `{column}` | {text.replace('|', '&#124;')} |" for column, text in view.columns.items()]
    return "\n".join(lines) + "\n"


def commands_page():
    lines = ["# Commands", "", "<!-- Written by `make docs` from the commands' help. -->"]
    for name, command in typer.main.get_command(app).commands.items():
        description, _, example = command.help.partition("Example: ")
        lines += ["", f"## {name}", "", " ".join(description.split()), "", f"    {' '.join(example.split())}", ""]
        lines += ["| Argument | Meaning |", "|---|---|"]
        for parameter in command.params:
            is_option = parameter.opts[0].startswith("-")
            spelling = ", ".join(parameter.opts) if is_option else parameter.metavar or parameter.name.upper()
            default = f" [default: {parameter.default}]" if isinstance(parameter.default, float) else ""
            lines.append(f"| `{spelling}` | {(parameter.help or '').replace('|', '&#124;')}{default} |")
    return "\n".join(lines) + "\n"


PAGES = {"views.md": views_page, "commands.md": commands_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (DOCS / file_name).write_text(page(), encoding="utf-8")
