"""The SQL runs one way: staging, core, topics, findings."""

import re
import runpy
from pathlib import Path

import pytest

from tracemill.lake.catalog import GRAPH_FILE, SQL_FOLDER, behind, packaged_models
from tracemill.lake.rules import packaged_rules
from tracemill.lake.schema import TABLES, tensors
from tracemill.lake.scope import KEYS
from tracemill.lake.script import MANIFEST_RELATIONS

MODELS = packaged_models()
TOPICS = [
    *("timing", "device", "bandwidth", "ranks", "critical_path", "roofline", "serving"),
    *("statistics", "precision", "memory", "trend"),
]
LAYERS = ["staging", "core", *TOPICS, "advice", "capture", "findings"]
FORMATS = {folder.name for folder in (SQL_FOLDER / "staging").iterdir()}
# These raw relations have one form for every format.
NEUTRAL = {*MANIFEST_RELATIONS} | {
    f"raw_{name}"
    for name, table in TABLES.items()
    if table in (*vars(tensors).values(), *tensors.VALUE_TABLES.values())
}
VENDOR = re.compile(
    r"cuda|\bhip|nccl|gloo|aten::|ProfilerStep|Memcpy|(?-i:Pageable)|_kernel_time|etdump|qnn|qaic", re.IGNORECASE
)


def layer_of(name):
    return LAYERS.index("staging" if MODELS[name].topic in FORMATS else MODELS[name].topic)


def test_the_graph_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/write_graph.py"))

    assert GRAPH_FILE.read_text("utf-8") == tool["graph_text"](), "run `make docs`"


def test_a_model_reads_only_the_layers_before_it_and_only_core_reads_staging():
    for name, model in MODELS.items():
        lowest = 0 if layer_of(name) <= 1 else 1
        assert [read for read in model.reads & MODELS.keys() if not lowest <= layer_of(read) <= layer_of(name)] == [], (
            name
        )
        if layer_of(name) > 0:
            assert {read for read in model.reads if read.startswith("raw_")} <= NEUTRAL, name


def test_only_staging_spells_a_vendors_names():
    """Findings are left out, since a remedy names the call to make."""
    for name, model in MODELS.items():
        if 0 < layer_of(name) < len(LAYERS) - 1:
            assert VENDOR.findall(re.sub(r"--.*|\bstg_\w+", "", model.query)) == [], name


def test_a_stored_table_reads_no_table_of_a_wider_scope():
    levels = list(KEYS)
    for name, model in MODELS.items():
        if model.stored:
            inputs = {MODELS[read].stored for read in behind(model.reads, MODELS) & MODELS.keys()} - {None}
            assert all(levels.index(level) <= levels.index(model.stored) for level in inputs), name
            assert set(re.findall(r"\b(?:source_id|\w*run)\b", KEYS[model.stored])) <= model.types.keys(), name


def test_a_query_of_the_findings_reads_stored_rows_alone():
    assert {name for name in behind(["findings"], MODELS) if name.startswith(("raw_", "stg_"))} == set()


@pytest.mark.parametrize("path", sorted((SQL_FOLDER / "queries").iterdir()), ids=lambda path: path.stem)
def test_the_librarys_queries_read_no_staging(path):
    assert "stg_" not in path.read_text("utf-8")


def test_every_model_and_threshold_is_used_and_every_threshold_has_a_reason():
    read = {name for model in MODELS.values() for name in (*model.reads, *model.settings.get("needs", "").split(", "))}
    package = Path(__file__).parents[2] / "pipeline"
    texts = " ".join(
        path.read_text("utf-8") for path in (*SQL_FOLDER.glob("queries/*"), *package.rglob("analysis/*.py"))
    )

    assert [name for name, model in MODELS.items() if not (model.is_public or name in read or name in texts)] == []
    read = {*read, *re.findall(r"\bthreshold\.(\w+)\(", texts)}
    assert [each.name for each in packaged_rules().threshold if each.name not in read or len(each.reason) < 20] == []
