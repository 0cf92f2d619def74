"""Framing and repair: invalid JSON, cut-off files, and valid JSON left alone."""

import gzip
import json
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from tracemill.errors import BadInputError
from tracemill.readers.chrome import framing
from tracemill.readers.chrome.framing import TraceStream, UnescapedBackslashError
from tracemill.readers.sink import Sink
from tracemill.storage.files import InputFile

FIELDS = ("ph", "cat", "name", "pid", "tid", "ts", "dur", "args")
LAYOUTS = {"minified": {"separators": (",", ":")}, "one_line": {}, "indented": {"indent": 2}}
HOLE = "@hole@"

# What a profiler writes in place of a string or a value, what that means, and the repair's code.
BAD_STRINGS = [
    (b'"say "hi" twice"', 'say "hi" twice', "unescaped_quote"),
    (b'""quoted""', '"quoted"', "unescaped_quote"),
    (b'"a 5" disk"', 'a 5" disk', "unescaped_quote"),
    (b'"say /"hi/""', 'say /"hi/"', "unescaped_quote"),
    (b'"f("a", "b")"', 'f("a", "b")', "unescaped_quote"),
    (b'"{"a": "b", "c": {"d": "e"}, "f": ["g"]}"', '{"a": "b", "c": {"d": "e"}, "f": ["g"]}', "unescaped_quote"),
    (b'"[{"name": "a"}, {"name": "b"}]"', '[{"name": "a"}, {"name": "b"}]', "unescaped_quote"),
    (rb'"C:\Users\me\train.py(3): f"', r"C:\Users\me\train.py(3): f", "unescaped_backslash"),
    (b'"C:\\temp\\"', "C:\\temp\\", "unescaped_backslash"),
    (b'"two\nlines\x01"', "two\nlines\x01", "control_character"),
    (b'"caf\xe9"', "caf\ufffd", "invalid_unicode"),
]
BAD_VALUES = [
    (b"inf", "inf", "bare_value"),
    (b"-inf", "-inf", "bare_value"),
    (b"NaN", "nan", "bare_value"),
    (b"N/A", "N/A", "bare_value"),
    (b"0x7f16aa", "0x7f16aa", "bare_value"),
    (b'["inf", NaN, "-inf", Infinity, "x", N/A]', ["inf", "nan", "-inf", "inf", "x", "N/A"], "bare_value"),
    (b'{"a": "b", "c\\"d": nan}', {"a": "b", 'c"d': "nan"}, "bare_value"),
    (b"", None, "missing_value"),
    (b'{"a": "b",\n}', {"a": "b"}, "misplaced_comma"),
    (b'["started "job" now", "done"]', ['started "job" now', "done"], "unescaped_quote"),
]


def event(number, **changes):
    return {"ph": "X", "name": f"op{number}", "pid": 1, "tid": "t", "ts": number, "args": {"k": "v"}} | changes


def written(document, layout="one_line", hole=b""):
    return json.dumps(document, **LAYOUTS[layout]).encode().replace(f'"{HOLE}"'.encode(), hole)


def filled(document, value):
    return json.loads(written(document, hole=json.dumps(value).encode()))


def read_blocks(blocks):
    """The document that the blocks hold, and the codes of its diagnostics."""
    for literal_names in (False, True):
        sink = Sink(Path(), Path())
        stream = TraceStream(blocks(), sink, literal_names=literal_names)
        try:
            events = [as_dict(item) for items in stream.event_lists() for item in items]
        except UnescapedBackslashError:
            continue
        document = {key: json.loads(value) for key, value in stream.header.items()} | {"traceEvents": events}
        return document, set(sink.diagnostics) | ({"unescaped_backslash"} if literal_names else set())
    raise AssertionError("the second reading asked for a third")


def read(text, block=1 << 20):
    return read_blocks(lambda: (text[start : start + block] for start in range(0, len(text), block)))


def as_dict(item):
    fields = {key: getattr(item, key) for key in FIELDS}
    fields |= {key: json.loads(bytes(value)) for key, value in fields.items() if isinstance(value, Raw)}
    return {key: value for key, value in fields.items() if value is not None} | (json.loads(bytes(item.extra)) or {})


@pytest.fixture(params=[False, True], ids=["long_spans", "short_spans"])
def block(request, monkeypatch):
    """A size of block; the small one puts the edge of a buffer in nearly every event."""
    if not request.param:
        return 1 << 20
    monkeypatch.setattr(framing, "SPAN_BYTES", 256)
    monkeypatch.setattr(framing, "_SHORTEST_SPAN", 64)
    return 7


@pytest.mark.parametrize(("bad", "meaning", "code"), BAD_STRINGS)
def test_a_name_is_repaired_wherever_its_event_stands(bad, meaning, code, block):
    for layout in LAYOUTS:
        for damaged in ({0}, {5, 6}, {11}):
            document = {"traceEvents": [event(n, name=HOLE) if n in damaged else event(n) for n in range(12)], "z": "y"}
            assert read(written(document, layout, bad), block) == (filled(document, meaning), {code})


@pytest.mark.parametrize(("bad", "meaning", "code"), BAD_STRINGS + BAD_VALUES)
def test_an_argument_is_repaired(bad, meaning, code, block):
    for layout in LAYOUTS:
        for args in ({"a": HOLE}, {"s": "nan", "a": HOLE, "t": 'a "b" \\ inf'}):
            document = {"traceEvents": [event(n, args=args) if n % 4 == 0 else event(n) for n in range(9)]}
            assert read(written(document, layout, bad), block) == (filled(document, meaning), {code})


@pytest.mark.parametrize(("bad", "meaning", "code"), BAD_STRINGS + BAD_VALUES)
def test_the_header_is_repaired_before_and_after_the_events(bad, meaning, code, block):
    members = [("note", HOLE), ("distributedInfo", {"rank": 3}), ("traceEvents", [event(0), event(1)])]
    for layout in LAYOUTS:
        for order in ((0, 1, 2), (1, 0, 2), (2, 0, 1), (2, 1, 0)):
            document = dict(members[place] for place in order)
            assert read(written(document, layout, bad), block) == (filled(document, meaning), {code})


@pytest.mark.parametrize("place", ["name", "traceName"])
def test_one_invalid_escape_makes_every_backslash_in_a_name_literal(place):
    events = [event(0, name="lib\train.py"), event(1, name=HOLE if place == "name" else "x")]
    document, codes = read(written({"traceEvents": events, place: HOLE}, hole=rb'"C:\Users"'))

    assert (document["traceEvents"][0]["name"], codes) == (r"lib\train.py", {"unescaped_backslash"})


@pytest.mark.parametrize("between", [b"", b",,"])
def test_a_missing_or_doubled_comma_between_events_is_reported(between):
    text = b"[" + written(event(0)) + between + written(event(1)) + b"]"

    assert read(text) == ({"traceEvents": [event(0), event(1)]}, {"misplaced_comma"})


@pytest.mark.parametrize("junk", [b"17", b"null", b'{"ph": "X", "args": [1}', b'{"ts": 1, \0\0\0\0 4}'])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_an_unreadable_event_costs_only_itself(junk, place, block):
    events = [event(n) for n in range(4)]
    text = written({"traceEvents": [*events[:place], HOLE, *events[place:]], "z": 1}, hole=junk)

    assert read(text, block) == ({"traceEvents": events, "z": 1}, {"unreadable_event"})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "meaning"), [(b'"plain"', "plain"), *(bad[:2] for bad in BAD_STRINGS[:7])])
def test_a_cut_at_any_byte_keeps_exactly_the_whole_events(layout, name, meaning):
    events = [event(n, name=HOLE, args={"list": [{"name": "a"}, {"name": "b"}], "end": n}) for n in range(2)]
    document = {"a": 1, "traceEvents": events, "distributedInfo": {"rank": 12}, "baseTimeNanoseconds": 12345}
    text, whole = written(document, layout, name), filled(document, meaning)
    ends = [
        text.index(b"}", text.index(b"}", start) + 1) + 1 for start in range(len(text)) if text[start:][:4] == b'end"'
    ]

    for cut in range(ends[0]):
        with pytest.raises(BadInputError):
            read(text[:cut])
    for cut in range(ends[0], len(text)):
        found, codes = read(text[:cut])
        assert found.pop("traceEvents") == whole["traceEvents"][: sum(end <= cut for end in ends)], text[:cut]
        assert "cut_off" in codes
        assert all(whole[key] == value for key, value in found.items())


def test_a_gzip_cut_at_any_byte_keeps_all_that_zlib_can_inflate(tmp_path):
    events = [event(n) for n in range(30)]
    packed = gzip.compress(written({"traceEvents": events}))
    path = tmp_path / "trace.json.gz"

    for cut in range(2, len(packed)):
        path.write_bytes(packed[:cut])
        count = zlib.decompressobj(31).decompress(packed[:cut]).count(b'"v"}}')
        if count:
            assert read_blocks(InputFile.at(path).text_blocks) == ({"traceEvents": events[:count]}, {"cut_off"})
        else:
            with pytest.raises(BadInputError):
                read_blocks(InputFile.at(path).text_blocks)


def test_a_bare_list_may_be_left_open():
    assert read(b"[" + written(event(0)) + b",\n") == ({"traceEvents": [event(0)]}, {"unclosed_list"})


def test_a_second_trace_in_the_file_is_reported():
    document = {"traceEvents": [event(0)]}

    assert read(written(document) * 2) == (document, {"trailing_text"})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("members", [{}, {"traceName": "short"}, {"traceName": HOLE}])
def test_the_tail_of_an_overwritten_trace_is_a_loss_and_gives_no_header(layout, members):
    document = {"traceEvents": [event(0)], **members}
    short = written(document, layout, rb'"C:\Users\a.json"')
    longer = written({"traceEvents": [event(n) for n in range(5)], "distributedInfo": {"rank": 3}}, layout)

    for start in range(len(short), len(longer)):
        found, codes = read(short + longer[start:])

        assert found == filled(document, r"C:\Users\a.json")
        assert codes - {"unescaped_backslash"} == {"trailing_text"}


PIECES = ['"', "\\", "}, {", '"ph":', '"name": ', "]", "}", ",", ":", "inf", "\n", "é", "😀", " ", '"traceEvents": [']
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
KEYS = st.sampled_from(["ph", "name", "traceEvents", "a", ""]) | TEXTS
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
EVENTS = st.fixed_dictionaries(
    {}, optional={"tts": st.integers(), "name": TEXTS, "args": st.dictionaries(KEYS, VALUES)}
)


@given(events=st.lists(EVENTS, max_size=8), before=VALUES, after=VALUES, layout=st.sampled_from(list(LAYOUTS)))
def test_valid_json_is_never_altered_or_reported(events, before, after, layout, block):
    document = {"before": before, "traceEvents": events, "after": after}

    assert read(written(document, layout), block) == (document, set())


@given(value=VALUES, layout=st.sampled_from(list(LAYOUTS)))
def test_a_repair_leaves_the_rest_of_its_event_alone(value, layout, block):
    document = {"traceEvents": [event(0, args={"x": value, "bad": HOLE, "y": [value, value]}), event(1)]}

    assert read(written(document, layout, b"inf"), block) == (filled(document, "inf"), {"bare_value"})


@given(place=st.integers(0, 600), removed=st.integers(0, 30), noise=st.binary(max_size=4) | TEXTS.map(str.encode))
def test_random_damage_gives_json_or_a_clear_error(place, removed, noise, block):
    text = written({"traceEvents": [event(n) for n in range(8)], "z": 1})
    try:
        document, _ = read(text[:place] + noise + text[place + removed :], block)
    except BadInputError as error:
        assert "traceEvents" in str(error) or "before any whole event" in str(error)
    else:
        assert place < 100 or document["traceEvents"][0] == event(0)


def test_events_that_start_with_an_unusual_key_are_still_read_many_at_a_time():
    text = written([{"tts": n} | event(n) for n in range(2000)])

    assert len(list(TraceStream(iter([text]), Sink(Path(), Path())).event_lists())) < 20


@pytest.mark.parametrize(("tail", "status"), [(b"rest of a longer file", "partial"), (bytes(512), "ok")])
def test_data_after_a_gzip_stream_is_a_loss_and_padding_is_not(dumps, load, tail, status):
    (dumps / "t.json.gz").write_bytes(gzip.compress(b'{"traceEvents": [{"ph": "X", "ts": 1, "dur": 1}]}') + tail)

    assert load(dumps).sql("SELECT status FROM sources").rows() == [(status,)]
