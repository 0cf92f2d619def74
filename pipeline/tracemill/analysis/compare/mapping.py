"""Mappings from the reference's tensor names to the target's, with their patterns and slices."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tracemill.analysis.compare.slices import Layout, split_name
from tracemill.errors import BadInputError, UsageError
from tracemill.readers.delimited import read_columns
from tracemill.storage.files import InputFile

_HEADINGS = ["reference", "target"]
# A spreadsheet may quote a comment, or put empty cells before it.
_COMMENT = re.compile(r'[\s",;]*#')
_PLACEHOLDER = re.compile(r"(\{\w*\}|\*)")
_NUMBER = re.compile(r"\d{1,9}")


@dataclass(frozen=True)
class Entry:
    reference: str
    target: str
    layout: Layout
    # As `matched_by` shows it.
    how: str

    @property
    def written(self) -> tuple[str, str]:
        return f"{self.reference}{self.layout[0] or ''}", f"{self.target}{self.layout[1] or ''}"

    def misfit(self, *shapes: tuple[int, ...]) -> str | None:
        for name, cut, shape in zip((self.reference, self.target), self.layout, shapes, strict=True):
            if cut and not (shape and cut.indices(shape[-1]) is not None):
                return f"'{name}' has the shape {list(shape)}, and so no slice {cut}"
        return None


def entries_of(mapping: Mapping[str, str], references: Collection[str], targets: Collection[str]) -> list[Entry]:
    """Names come before patterns, and patterns go in their order. A pattern applies where its target exists."""
    entries: dict[object, Entry] = {}
    patterns = []
    for written in mapping.items():
        (reference, ours), (target, theirs) = (
            (text, None) if text in names else split_name(text)
            for text, names in zip(written, (references, targets), strict=True)
        )
        if reference in references:
            entries[reference, ours] = Entry(reference, target, (ours, theirs), "mapping")
        elif _PLACEHOLDER.search(reference):
            patterns.append((reference, target, (ours, theirs)))
    for pattern, template, layout in patterns:
        pieces = _PLACEHOLDER.split(pattern)
        if not set(_PLACEHOLDER.findall(template)) <= set(pieces[1::2]):
            raise UsageError(f"The mapping's '{template}' has a placeholder that '{pattern}' lacks.")
        spelled = (
            ("(.*?)" if piece == "*" else r"(\d+)") if n % 2 else re.escape(piece) for n, piece in enumerate(pieces)
        )
        matcher = re.compile("".join(spelled), re.DOTALL)
        for name in sorted(references):
            if (found := matcher.fullmatch(name)) and (
                target := _filled(template, pieces[1::2], found.groups())
            ) in targets:
                entries.setdefault((name, layout[0]), Entry(name, target, layout, "mapping"))
    return list(entries.values())


def _filled(template: str, keys: Sequence[str], values: Sequence[str]) -> str:
    """A placeholder that occurs several times takes its values in turn."""
    left = {key: [value for own, value in zip(keys, values, strict=True) if own == key] for key in keys}
    return _PLACEHOLDER.sub(lambda key: left[key[0]].pop(0) if len(left[key[0]]) > 1 else left[key[0]][0], template)


def unmatched_entries(mapping: Mapping[str, str], used: Sequence[Entry]) -> list[str]:
    names = {entry.reference for entry in used}, {entry.target for entry in used}
    return [
        f"{reference} -> {target}"
        for reference, target in mapping.items()
        if not any(entry.target in names[1] for entry in entries_of({reference: target}, *names))
    ]


def mapping_of(entries: Sequence[Entry], references: Collection[str], targets: Collection[str]) -> dict[str, str]:
    """These entries, with one pattern for those that differ only in their block's number."""
    ours, theirs = blocks_of(references), blocks_of(targets)
    groups = defaultdict(list)
    for entry in entries:
        groups[Entry(ours[entry.reference][0], theirs[entry.target][0], entry.layout, "").written].append(entry.written)
    mapping: dict[str, str] = {}
    for (pattern, template), written in groups.items():
        is_pattern = len(written) > 1 and pattern not in mapping and "{n}" in pattern
        expanded = entries_of({pattern: template}, references, targets) if is_pattern else []
        mapping |= {pattern: template} if {entry.written for entry in expanded} == set(written) else dict(written)
    return mapping


def blocks_of(names: Iterable[str]) -> dict[str, tuple[str, int | None]]:
    """Each name with {n} for its block's number, and that number: the first in which like names differ."""
    numbers = {name: list(_NUMBER.finditer(name)) for name in names}
    seen = defaultdict(set)
    for name, found in numbers.items():
        for number in found:
            seen[name[: number.start()]].add(number[0])
    blocks: dict[str, tuple[str, int | None]] = {}
    for name, found in numbers.items():
        block = next((number for number in found if len(seen[name[: number.start()]]) > 1), None)
        blocks[name] = (f"{name[: block.start()]}{{n}}{name[block.end() :]}", int(block[0])) if block else (name, None)
    return blocks


def read_mapping(path: Path) -> dict[str, str]:
    """Read a mapping from reference tensor names to target names.

    The file is a JSON object, or a CSV that has either exactly two columns or the headings `reference` and `target`.
    In a name, `{n}` stands for a number and `*` for any text. `NAME[START:STOP]` is a slice of the last axis.
    """
    try:
        text = InputFile.at(path).document().decode()
        mapping = msgspec.json.decode(text, type=dict[str, str]) if text.lstrip().startswith("{") else _from_csv(text)
        if not mapping:
            raise BadInputError("it holds no names")
        return mapping
    except OSError as error:
        raise UsageError(f"The mapping {path} cannot be read: {error.strerror}.") from None
    except (BadInputError, UnicodeError, msgspec.DecodeError) as error:
        raise UsageError(
            f"The mapping {path} cannot be read: {error}. "
            'Write {"reference name": "target name"}, or those two names on each line of a CSV.'
        ) from None


def _from_csv(text: str) -> dict[str, str]:
    lines = ["" if _COMMENT.match(line) else line for line in text.splitlines()]
    mapping: dict[str, str] = {}
    for number, (reference, target) in read_columns(lines, _HEADINGS):
        if mapping.setdefault(reference, target) != target:
            raise BadInputError(f"line {number} gives '{reference}' a second partner")
    return mapping
