"""Derived tables never change an answer. `lake.connection` uses none, so it gives the answers to hold them against."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tracemill
from builders import rows, span, write_trace
from tracemill.lake import binding, catalog, database, deriving, precomputing
from tracemill.lake.scope import DEVICE_CATEGORIES

SAMPLES = Path(__file__).parents[2] / "sample_traces"
PAIRS = [
    ("distilgpt2_fp32", "distilgpt2_fault"),
    ("etdump_fp32", "etdump_int8"),
    ("distilbert_fp32", "distilbert_int8"),
]


def affected_views():
    views = catalog.packaged_views()
    stored = {name for name, view in views.items() if view.stored_per}
    return [name for name, view in views.items() if view.is_public and stored & catalog.behind([name], views)]


def assert_same_answers(lake_path, views=None):
    with tracemill.open(lake_path) as derived, tracemill.open(lake_path) as plain:
        for view in views or affected_views():
            got, wanted = derived.show(view), plain.connection.sql(f"FROM {view}").pl()
            exact = [name for name, kind in got.schema.items() if not (kind.is_float() or kind.is_nested())]
            assert_frame_equal(
                *(frame.sort([*exact, pl.col(pl.Float64).round(6)]) for frame in (got, wanted)), rel_tol=1e-9
            )


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Every sample, with each derived table made in one batch."""
    path = tmp_path_factory.mktemp("derived") / "lake"
    tracemill.ingest(SAMPLES, path, batch=True)
    with tracemill.open(path) as lake:
        for pair in PAIRS:
            lake.compare(*pair)
        for view in affected_views():
            lake.show(view)
    return path


@pytest.fixture
def copied(samples, lake_path):
    return shutil.copytree(samples, lake_path)


def trace(path, kernel="gemm", length=10):
    events = [span("ProfilerStep#0", 0, 100, "user_annotation"), span("request", 0, 40, "user_annotation")]
    return write_trace(path, [*events, span(kernel, 5, length, "kernel")])


def change_a_source_an_option_and_comparisons(lake_path, scratch):
    moved = shutil.copytree(SAMPLES / "synthetic_nccl_4rank", scratch / "moved")
    min(moved.iterdir()).unlink()
    tracemill.ingest(moved, lake_path, run="gloo_2rank", append=True)
    tracemill.ingest(SAMPLES / "cuda_h200", lake_path, step_marker="Optimizer.step*")
    with tracemill.open(lake_path) as lake:
        lake.compare(*PAIRS[0], precision="int4")
        lake.remove("distilbert_fp32")


def test_every_view_gives_the_same_rows_when_made_in_parts_and_after_changes(copied, tmp_path):
    """The parts expose a view that is declared to be stored per source, and looks at other sources."""
    shutil.rmtree(copied / "derived")
    with tracemill.open(copied) as lake:
        scope, deriver = lake.database.scope(), lake.database.deriver
        parts = {
            "source": [source.source_id for source, _ in scope.sources if source.rank == 1],
            "run": ["synthetic_nccl_4rank", "etdump_int8"],
            "comparison": [each.comparison_id for each in scope.comparisons if each.target == "etdump_int8"],
        }
        for view in (view for view in catalog.packaged_views().values() if view.stored_per):
            deriver.lookup(view, scope.only(view.stored_per, parts[view.stored_per]))
            deriver.lookup(view, scope)

    change_a_source_an_option_and_comparisons(copied, tmp_path)

    assert_same_answers(copied)


def test_a_derived_table_has_the_types_of_its_view(samples):
    """Parquet has no 128-bit integer, for one."""
    with tracemill.open(samples) as lake:
        for view in (view for view in catalog.packaged_views().values() if view.stored_per):
            assert lake.sql(f"DESCRIBE {view.name}").rows() == lake.sql(f"DESCRIBE {view.query}").rows(), view.name


def test_a_second_query_computes_nothing_and_one_run_is_taken_out_of_a_batch(samples, monkeypatch):
    monkeypatch.delattr(deriving.Deriver, "_prepared")

    with tracemill.open(samples, runs=["gloo_2rank"]) as lake:
        assert rows(lake, "SELECT run, count(*) FROM iterations GROUP BY run") == [("gloo_2rank", 6)]


def test_an_open_lake_follows_a_changed_source_and_option(dumps, load, lake_path):
    lake = load(trace(dumps / "a.json"))
    assert rows(lake, "SELECT busy_ns, host_ns FROM device_time, iterations") == [(10_000, 100_000)]

    tracemill.ingest(trace(dumps / "a.json", length=200), lake_path, step_marker="request")

    assert rows(lake, "SELECT busy_ns, host_ns FROM device_time, iterations") == [(200_000, 40_000)]


def test_a_users_rule_is_followed(dumps, load, lake_path, monkeypatch):
    assert rows(load(trace(dumps / "a.json", "zzz")), "SELECT comm_ns FROM device_time") == [(0,)]
    (rules := dumps.parent / "rules.toml").write_text('[[kernel]]\nname = "zzz"\nfamily = "communication"\n')
    monkeypatch.setenv("TRACEMILL_RULES", str(rules))

    assert rows(load(dumps / "a.json"), "SELECT comm_ns FROM device_time") == [(10_000,)]
    assert_same_answers(lake_path, ["findings", "kernels", "collectives"])


def test_changed_sql_is_followed_and_the_old_tables_are_swept(dumps, load, lake_path, monkeypatch):
    assert rows(load(trace(dumps / "a.json")), "SELECT host_ns FROM iterations") == [(100_000,)]
    views = dict(catalog.packaged_views())
    spans = views["stg_spans"]
    views["stg_spans"] = replace(spans, query=spans.query.replace("ts_ns + dur_ns AS end_ns", "ts_ns + 7 AS end_ns"))
    monkeypatch.setattr(database, "all_views", lambda: views)

    assert rows(load(dumps / "a.json"), "SELECT host_ns FROM iterations") == [(7,)]
    tracemill.ingest(dumps / "a.json", lake_path)
    assert len(list(lake_path.glob("derived/iterations-*"))) == 1


@pytest.mark.parametrize("pattern", ["*.parquet", "*.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_lost_or_damaged_tables_are_made_again_under_an_open_lake(dumps, load, lake_path, pattern, harm):
    lake = load(trace(dumps / "a.json"))
    lake.show("device_time")
    for path in lake_path.glob(f"derived/*/{pattern}"):
        harm(path)

    assert rows(lake, "SELECT busy_ns FROM device_time") == [(10_000,)]
    assert lake.check().ok


def test_a_lake_that_cannot_take_them_works_without(dumps, load, lake_path):
    lake = load(trace(dumps / "a.json"))
    (lake_path / "derived").touch()

    assert rows(lake, "SELECT busy_ns FROM device_time") == [(10_000,)]


def test_the_users_own_settings_and_tables_do_not_reach_them(dumps, load):
    lake = load(trace(dumps / "a.json"))
    lake.sql("SET default_null_order = 'nulls_first'; CREATE TEMP TABLE stg_launched_work AS SELECT 1")
    lake.show("device_time")

    assert rows(load(dumps / "a.json"), "SELECT busy_ns FROM device_time") == [(10_000,)]


@pytest.mark.parametrize(
    ("statements", "query"),
    [
        (["FROM iterations WHERE run = 'a'", "BEGIN", "FROM iterations", "ROLLBACK"], "FROM iterations"),
        (["CREATE VIEW x AS SELECT 1; CREATE VIEW main.y AS FROM iterations", "ALTER VIEW y RENAME TO z"], "FROM z"),
        (["PREPARE steps AS FROM iterations"], "EXECUTE steps"),
    ],
)
def test_what_the_user_sets_up_follows_the_lake(dumps, load, lake_path, statements, query):
    lake = load(trace(dumps / "a.json"), trace(dumps / "b.json"))
    for statement in statements:
        lake.sql(statement)
    assert len(lake.sql(query)) == 2

    lake.remove("a")

    assert len(lake.sql(query)) == 1


def test_removing_a_run_frees_its_derived_rows(copied):
    with tracemill.open(copied) as lake:
        lake.remove("gloo_2rank")

    assert not list(copied.glob("derived/stg_launched_work-*/*"))


def test_workers_compute_the_tables_of_each_source(dumps, load, lake_path, monkeypatch):
    for name in "ab":
        trace(dumps / f"{name}.json")
    lake = load(dumps)
    monkeypatch.setattr(precomputing, "_SMALLEST_BATCH_BYTES", 1)

    precomputing.precompute(lake.database, jobs=3)

    assert len(list(lake_path.glob("derived/stg_device_totals-*/*.parquet"))) == 2
    monkeypatch.delattr(deriving.Deriver, "_prepared")
    assert rows(lake, "SELECT busy_ns FROM device_time") == [(10_000,)] * 2


def test_tables_that_are_computed_together_give_the_same_rows_and_leave_nothing_to_do(dumps, load, monkeypatch):
    """Run `a` has the tables of one source already, so its others cannot share a binding with them."""
    for name, length in (("a/0", 10), ("a/1", 20), ("b/0", 30)):
        trace(dumps / f"{name}.json", length=length)
    lake = load(dumps / "a", dumps / "b")
    scope, views = lake.database.scope(), catalog.packaged_views()
    lake.database.deriver.lookup(views["stg_device_totals"], scope.only("source", [scope.sources[0][0].source_id]))

    lake.precompute()

    monkeypatch.delattr(deriving.Deriver, "_prepared")
    assert rows(lake, "SELECT run, busy_ns FROM device_time ORDER BY 2") == [
        ("a", 10_000),
        ("a", 20_000),
        ("b", 30_000),
    ]
    assert_same_answers(lake.path, ["findings", "iteration_summary", "top_ops"])


def test_many_small_files_are_read_once_and_give_the_same_rows(dumps, load):
    lengths = range(1, binding._MANY_FILES + 2)
    for length in lengths:
        trace(dumps / f"{length}.json", length=length)
    lake = load(dumps)

    assert rows(lake, "SELECT busy_ns FROM device_time ORDER BY 1") == [(length * 1000,) for length in lengths]
    tracemill.ingest(trace(dumps.parent / "late.json", length=99), lake.path)
    assert rows(lake, "SELECT max(busy_ns), count(*) FROM device_time") == [(99_000, len(lengths) + 1)]


def test_device_work_is_expected_of_just_the_categories_that_have_that_role(dumps, load):
    words = {*re.findall(r"'(\w+)'", catalog.packaged_views()["stg_spans"].query), *DEVICE_CATEGORIES}
    lake = load(write_trace(dumps / "a.json", [span("x", 5, 10, word) for word in words]))

    assert set(lake.sql("SELECT category FROM stg_spans WHERE role = 'device'")["category"]) == DEVICE_CATEGORIES


def test_views_that_need_device_work_have_no_rows_without_it_and_are_not_computed(load, lake_path):
    lake = load(SAMPLES / "gloo_2rank")
    lake.precompute()

    assert not list(lake_path.glob("derived/stg_host_waits-*"))
    for view in (view for view in catalog.packaged_views().values() if view.only_with):
        assert rows(lake, f"SELECT count(*) FROM {view.name}") == [(0,)], view.name
