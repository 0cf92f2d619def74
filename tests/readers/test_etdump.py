"""Expected times are from ExecuTorch's own decoder, and errors from NumPy on the Inspector's tensors."""

import shutil
from pathlib import Path

import pytest

import tracemill

DATA = Path(__file__).parent.parent / "data" / "etdump"
SAMPLES = Path(__file__).parents[2] / "sample_traces"
FP32, INT8, QNN = SAMPLES / "etdump_fp32", SAMPLES / "etdump_int8", DATA / "plainconv_qnn_simulated"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("etdump")
    runs = folder / "runs"
    shutil.copytree(DATA, runs, ignore=shutil.ignore_patterns("*.md"))
    for name, original, left_out in [
        ("fp32", FP32, ""),
        ("int8", INT8, ""),
        ("fp32_bare", FP32, "etrecord.bin"),
        ("int8_bare", INT8, "etrecord.bin"),
        ("qnn_no_encodings", QNN, "encodings.json"),
        ("no_buffer", FP32, "debug_output.bin"),
        ("wrong_record", FP32, "etrecord.bin"),
        ("cut_record", FP32, ""),
        ("cut_buffer", FP32, ""),
        ("renamed", FP32, ""),
    ]:
        shutil.copytree(original, runs / name, ignore=shutil.ignore_patterns(left_out))
    shutil.copy(INT8 / "etrecord.bin", runs / "wrong_record")
    for cut in (runs / "cut_record" / "etrecord.bin", runs / "cut_buffer" / "debug_output.bin"):
        cut.write_bytes(cut.read_bytes()[:20_000])
    for index, file in enumerate(sorted((runs / "renamed").iterdir())):
        file.rename(file.with_name(f"{index}.bin"))
    (runs / "no_buffer" / "input.bin").write_bytes(b"\1" * 100_000)
    tracemill.ingest([runs], folder / "lake", batch=True, jobs=1)
    with tracemill.open(folder / "lake") as opened:
        for target in ("int8", "fp32_bare", "int8_bare", "plainconv_qnn_simulated", "qnn_no_encodings"):
            opened.compare("fp32", target)
        opened.compare("block_portable_fp32", "block_xnnpack_fp32")
        yield opened


def rows(lake, sql):
    return lake.connection.execute(sql).fetchall()


@pytest.fixture(scope="module")
def pairs(lake):
    found = rows(lake, "SELECT target_run, op, status, matched_by, sqnr_db, note FROM op_precision WHERE step = 0")
    return lambda target, status="compared": {row[1]: row[3:] for row in found if (row[0], row[2]) == (target, status)}


def test_each_method_has_a_cold_first_inference_and_a_load(lake):
    found = rows(lake, "SELECT step, host_ns, is_cold FROM iterations WHERE run = 'two_methods' ORDER BY step")
    methods = rows(lake, "SELECT method FROM executorch_overhead WHERE run = 'two_methods'")
    loads = rows(lake, f"SELECT load_ns, init_ns FROM executorch_loads WHERE run = '{QNN.name}'")

    assert found == [(0, 1_093_590, True), (1, 202_680, True), (2, 107_261, False)]
    assert methods == [("encode",), ("decode",), ("decode",)]
    assert loads == [(43_822, 35_026)]


def test_a_kernel_counts_once_under_its_node(lake):
    ops = rows(lake, "SELECT op, op_type, module, total_ns FROM op_times WHERE run = 'fp32'")
    kernel_ns = 24_386 + 811_522 + 52_919 + 18_805 + 207_109

    assert ("aten_addmm_default", "native_call_addmm.out", "head", 24_386) in ops
    assert sum(op[3] for op in ops) == kernel_ns
    assert rows(lake, "SELECT overhead_ns FROM executorch_overhead WHERE run = 'fp32'") == [(1_156_448 - kernel_ns,)]


def test_every_timed_op_leads_to_one_tensor(lake):
    counts = rows(
        lake,
        """SELECT count(tensor.name) FROM op_times AS times LEFT JOIN raw_tensors AS tensor
            ON tensor.run = times.run AND step = 0 AND (name = op OR list_contains(aliases, 'node:' || op))
        WHERE times.run IN ('int8', 'int8_bare', 'block_xnnpack_fp32') GROUP BY times.run, op""",
    )

    assert counts == [(1,)] * (20 + 20 + 11)


def test_qnn_figures_keep_their_units(lake):
    run = f"run = '{QNN.name}'"
    figures = rows(lake, f"SELECT name, value, unit, dur_ns FROM delegate_figures WHERE {run}")
    op = f"{run} AND op = 'aten_convolution_default'"

    assert ("Number of HVX threads used", 4, "count", None) in figures
    assert ("Accelerator (execute) time", 92_806, "cycles", None) in figures
    assert rows(lake, f"SELECT device_ns FROM iterations WHERE {run}") == [(242_000,)]
    assert rows(lake, f"SELECT module, total_cycles, total_ns FROM op_times WHERE {op}") == [("conv1", 33_592, None)]
    assert rows(lake, f"SELECT estimated_ns FROM delegate_ops WHERE {op}") == [(round(33_592 / 92_806 * 242_000),)]
    assert rows(lake, f"SELECT properties ->> 'profiling_level' FROM sources WHERE {run}") == [("detailed",)]


@pytest.mark.parametrize(
    ("target", "matched_by", "sqnr_db"),
    [
        ("int8", "name", 40.25101),
        ("int8_bare", "guess from order", 40.25101),
        ("fp32_bare", "instruction", float("inf")),
        (QNN.name, "name", 8.259136),
    ],
)
def test_tensors_pair_across_exports(pairs, target, matched_by, sqnr_db):
    assert pairs(target)["aten_convolution_default_1"][:2] == (matched_by, pytest.approx(sqnr_db, abs=1e-3))


def test_renumbered_and_reordered_nodes_never_give_a_false_error(pairs):
    found = pairs("block_xnnpack_fp32")

    # Both are float32 runs of one model, so any true pair agrees to rounding.
    assert min(sqnr_db for _, sqnr_db, _ in found.values()) > 120
    assert found["aten_permute_copy_default_1"][0] == "origin"


def test_an_int8_tensor_takes_the_scale_of_its_quantise_node(lake):
    quantised, dequantised = (
        lake.tensor("int8", f"quantized_decomposed_{node}[relu]")
        for node in ("quantize_per_tensor_default_1", "dequantize_per_tensor_default_4")
    )
    maxima = rows(lake, "SELECT max FROM tensors WHERE run = 'int8' AND name LIKE '%[relu]'")

    assert quantised.shape == dequantised.shape
    assert maxima == [(pytest.approx(dequantised.max()),)] * 2


def test_without_encodings_the_user_is_told_what_is_missing(pairs):
    assert "encodings.json" in pairs("qnn_no_encodings", "not_comparable")["aten_convolution_default_1"][2]
    assert set(pairs("qnn_no_encodings")) == {"aten_addmm_default", "output_0"}


@pytest.mark.parametrize(
    ("run", "status", "code", "tensor_count"),
    [
        ("no_buffer", "partial", "no_debug_buffer", 0),
        ("wrong_record", "ok", "etrecord_mismatch", 8),
        ("cut_record", "partial", "unreadable_etrecord", 8),
        # Two tensors of 8,192 bytes fit in 20,000.
        ("cut_buffer", "partial", "unreadable_tensor", 2),
        ("renamed", "ok", "debug_buffer_assumed", 8),
    ],
)
def test_trouble_with_a_side_file_is_reported(lake, run, status, code, tensor_count):
    assert rows(lake, f"SELECT status FROM sources WHERE run = '{run}' AND format = 'etdump'") == [(status,)]
    assert (code,) in rows(lake, f"SELECT code FROM diagnostics WHERE run = '{run}'")
    assert rows(lake, f"SELECT count(*) FROM tensors WHERE run = '{run}'") == [(tensor_count,)]


def test_the_corrupt_float16_dump_is_refused_with_its_cause(lake):
    [(status, message)] = rows(lake, "SELECT status, message FROM sources WHERE run = 'fp16_tensors'")

    assert status == "failed"
    assert "float16" in message


def test_side_files_and_the_clock_can_be_named(dumps, load):
    shutil.copy(QNN / "etdump.etdp", dumps)

    lake = load(dumps, etrecord=QNN / "etrecord.bin", debug_buffer=QNN / "debug_output.bin", clock_mhz=500)

    assert rows(lake, "SELECT module, total_ns FROM op_times WHERE op = 'aten_addmm_default'") == [("head", 23_675 * 2)]
    assert rows(lake, "SELECT shape FROM tensors WHERE name = 'aten_relu_default'") == [([1, 8, 16, 16],)]
