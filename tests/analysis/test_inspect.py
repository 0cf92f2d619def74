"""Each pair has one planted error, so the cause and its figures are known beforehand."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracemill
from tracemill.analysis.inspection.axes import axes_of
from tracemill.analysis.inspection.tally import histogram_of, tally_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 24, 64)).astype(np.float32)
SQUARE = RANDOM.normal(size=(1, 4, 32, 32)).astype(np.float32)
HOSTILE = "</script><b>\x1b[31m"


def changed(values, place, new):
    values = values.copy()
    values[place] = new
    return values


def int8(values, axis=None):
    step = np.abs(values).max(axis=axis, keepdims=True) / 127
    return np.round(values / step) * step


OUTLIER = changed(X, np.s_[..., 9], 127)
LARGE = changed(X, np.s_[0, 1:4, 2], 70_000)
MASSIVE = changed(X, np.s_[:, 0], X[:, 0] * 300)
ALIKE = X[:1, :1].repeat(24, 1)
CUT = np.count_nonzero(np.abs(X) > 1.5)
with np.errstate(over="ignore"):
    CASES = {
        "outlier": (OUTLIER, int8(OUTLIER), "outlier_channel", "channel 9 sets the quantiser's scale, reaching 127"),
        "per_token": (OUTLIER * X[..., :1], int8(OUTLIER * X[..., :1], -1), "outlier_channel", "Each row"),
        "clipped": (X, X.clip(-1.5, 1.5), "clipping", f"cuts {CUT} values ({100 * CUT / X.size:.3g}%)"),
        "overflow": (LARGE, LARGE.astype(np.float16), "float16_overflow", "3 infinite values"),
        "within": (X, (X * 20_000).astype(np.float16) / 20_000, "float16_overflow", "where the reference is largest"),
        "transposed": (X, X.transpose(0, 2, 1), "permuted_axes", "Axes 1 and 2 are transposed"),
        "square": (SQUARE, SQUARE.swapaxes(2, 3), "permuted_axes", "transpose(0, 1, 3, 2) exactly"),
        "permuted": (X, X.transpose(2, 0, 1).reshape(X.shape), "permuted_axes", "(2, 0, 1).reshape(2, 24, 64)"),
        "reshaped": (X, X.reshape(2, 24, 4, 16), "reshaped", "exactly"),
        "swapped": (X, changed(X, np.s_[..., [3, 7]], X[..., [7, 3]]), "permuted_indices", "(3 holds 7, 7 holds 3)"),
        "rolled": (X, np.roll(X, 1, 1), "permuted_indices", "tokens are permuted: 24 of 24"),
        "token": (X, changed(X, np.s_[1, 5], X[0, 0]), "bad_token", "token 5 has 100% of the error"),
        "nan_token": (X, changed(X, np.s_[:, 5], np.nan), "bad_token", "all 128 differences"),
        "attn.head": (SQUARE, changed(SQUARE, np.s_[:, 2], SQUARE[:, 0]), "bad_head", "head 2"),
        "scale": (X, X * 0.125, "scale", "times 0.125,"),
        "channel": (X, changed(X, np.s_[..., 11], X[..., 11] * 3), "scaled_channel", "Channel 11 is scaled by 3,"),
        "offsets": (X, X + np.arange(64, dtype=np.float32) / 63, "offset", "The largest is 1, in channel 63"),
        "zeros": (X, X * 0, "constant", "is 0."),
        "equal": (X, X, None, "The values are equal"),
        "empty": (X[:0], X[:0], None, "The values are equal"),
        "scalar": (np.float32(1), np.float32(2), None, "No known cause"),
        "rounded": (X, X.astype(np.float16), None, "No known cause"),
        "faint_noise": (X, X + X[::-1] / 100, None, "No known cause"),
        "quantised": (X, int8(X), None, "No known cause"),
        "per_channel": (OUTLIER, int8(OUTLIER, (0, 1)), None, "No known cause"),
        "noisy_outlier": (OUTLIER, OUTLIER + X[::-1] / 4, None, "No known cause"),
        "massive_token": (MASSIVE, MASSIVE * (1 + X[::-1] / 50), None, "No known cause"),
        "equal_rows": (ALIKE, ALIKE + X[1, 1] / 50, None, "No known cause"),
        "one_element": (X, changed(X, (1, 2, 3), 50), None, "No known cause"),
        "unrelated": (X, RANDOM.normal(size=X.shape).astype(np.float32) / 20, None, "No known cause"),
        "infinite": (X, changed(X, (0, 0, 0), np.inf), None, "differs at 1 position"),
        "shorter": (X, X[:, :20], None, "[2, 20, 64] in the target"),
    }


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("inspect")
    wrong = changed(X, np.s_[..., 40], X[..., 40] * 3)
    files = {
        "reference/a": {name: case[0] for name, case in CASES.items()},
        "target/a": {name: case[1] for name, case in CASES.items()},
        "whole/a": {HOSTILE: X},
        "split/rank_0/a": {HOSTILE: wrong[..., :32]},
        "split/rank_1/a": {HOSTILE: wrong[..., 32:]},
        "parts/a": {"key": X[..., 16:32], "conv": SQUARE, "padded": X[:, :20]},
        "fused/a": {"qkv": X * 2, "conv": SQUARE.transpose(0, 2, 3, 1) * 2, "padded": X * 2},
        "once/a": {"embed": X[:1]},
        "decode/step_0/a": {"embed": X[:1, :23]},
        "decode/step_1/a": {"embed": X[:1, 23:] * 2},
    }
    for name, tensors in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.savez(root / name, **tensors)
    tracemill.ingest(sorted(root.iterdir()), root / "lake", jobs=1)
    with tracemill.open(root / "lake") as opened:
        yield opened


@pytest.mark.parametrize("op", CASES)
def test_the_planted_cause_is_named_and_no_other(lake, op):
    *_, kind, words = CASES[op]

    found = lake.inspect("reference", "target", op)

    assert [cause.kind for cause in found.causes] == ([kind] if kind else [])
    assert words in " ".join(found.describe())


def test_the_figures_are_those_of_numpy(lake):
    error = X.clip(-1.5, 1.5).astype(float) - X

    found = lake.inspect("reference", "target", "clipped")

    for axis, others in zip(found.axes, [(0, 1), (0, 2)], strict=True):
        assert [each.rms_error for each in axis.bins] == pytest.approx(np.sqrt(np.mean(error**2, others)))
    assert found.worst[0].index == np.unravel_index(np.abs(error).argmax(), X.shape)
    assert found.histograms.reference == np.histogram(X.astype(float), 64)[0].tolist()


def test_the_default_is_the_fault_on_its_rank(lake):
    found = lake.inspect("whole", "split")

    # Channel 40 is the second rank's ninth.
    assert (found.rank, found.shape, found.axes[0].worst[0].start) == (1, (2, 24, 32), 8)
    assert lake.inspect("whole", "split", rank=0).worst == []
    with pytest.raises(tracemill.UsageError, match="no pair at rank 2"):
        lake.inspect("whole", "split", rank=2)
    with pytest.raises(tracemill.UsageError, match="Did you mean 'clipped'"):
        lake.inspect("reference", "target", "cliped")


@pytest.mark.parametrize(
    ("runs", "op", "options"),
    [
        (("parts", "fused"), "key", {"mapping": {"key": "qkv[16:32]"}}),
        (("parts", "fused"), "padded", {"padding": "end"}),
        (("parts", "fused"), "conv", {"target_layout": "nhwc"}),
        (("once", "decode"), "embed", {}),
    ],
    ids=["slice", "padding", "layout", "positions"],
)
def test_values_are_lined_up_as_they_were_compared(lake, runs, op, options):
    lake.store_comparison(*runs, tracemill.CompareOptions(**options), jobs=1)

    (cause,) = lake.inspect(*runs, op).causes

    assert cause.reason == "The target is the reference times 2, which explains 100% of the error."


def test_the_command_prints_text_and_json(lake, command):
    text = command("inspect", "whole", "split", "--lake", lake.path).stdout
    data = command("inspect", "reference", "target", "overflow", "-f", "json", "--lake", lake.path).stdout

    assert "Channel 8 is scaled by 3" in text
    assert "\x1b" not in text
    assert json.loads(data)["worst"][0] == {"index": [0, 1, 2], "reference": 70_000, "target": "inf"}


@pytest.mark.parametrize("op", ["overflow", "transposed", "scalar"])
def test_the_chart_is_valid(lake, op):
    lake.inspect("reference", "target", op)

    assert "tooltip" in lake.chart("inspect", "reference", "target", op).altair.to_json(validate=True)


def test_the_report_shows_the_fault_and_survives_without_its_values(lake, tmp_path):
    lake.inspect("whole", "split")
    page = lake.report(tmp_path / "report.html", runs=["split"]).read_text("utf-8")
    assert 'data-chart="inspect"' in page
    assert "</script><b>" not in page

    shutil.copytree(lake.path, tmp_path / "copy")
    (values,) = (tmp_path / "copy").glob("data/run=whole/*/*float32*.parquet")
    for damage in (lambda: values.write_bytes(bytes(values.stat().st_size)), values.unlink):
        damage()
        with tracemill.open(tmp_path / "copy") as damaged:
            assert "values cannot be read" in damaged.report(runs=["split"]).read_text("utf-8")


@pytest.mark.parametrize(
    ("shape", "name", "expected"),
    [
        ((1, 64, 56, 56), "layer1", {"channel": (1,), "position": (2, 3)}),
        ((1, 56, 56, 64), "layer1", {"channel": (3,), "position": (1, 2)}),
        ((1, 12, 50, 64), "transpose_3", {"channel": (3,), "token": (2,), "head": (1,)}),
        ((1, 12, 64, 64), "attn.softmax", {"channel": (3,), "token": (2,), "head": (1,)}),
        ((1, 384, 3000), "conv1", {"channel": (1,), "position": (2,)}),
        ((50, 1, 768), "mlp", {"channel": (2,), "token": (0,)}),
    ],
)
def test_axes_are_told_by_shape_and_name(shape, name, expected):
    assert {axis.name: axis.dims for axis in axes_of(shape, name)} == expected


@given(st.tuples(*[st.integers(2, 9)] * 3), st.integers(0, 2**32), st.integers(1, 10))
def test_streamed_sums_equal_numpys_whatever_the_blocks(shape, seed, bins):
    random = np.random.default_rng(seed)
    reference, target = random.normal(size=(2, *shape))
    target[is_nan := random.random(shape) < 0.1] = np.nan
    error = np.where(is_nan, 0, target - reference)

    def blocks(values):
        return np.split(values.ravel(), np.sort(random.integers(values.size, size=random.integers(12))))

    tally = tally_of(blocks(reference), blocks(target), axes_of(shape, ""), (-9, 9), bins)

    for sums, others in zip(tally.axes, [(0, 1), (0, 2)], strict=True):
        assert len(sums.noise) <= bins
        starts = np.arange(0, sums.axis.size, sums.width)
        terms = error**2, error, error * reference, reference**2 * ~is_nan, is_nan
        for found, term in zip(
            (sums.noise, sums.error, sums.products, sums.signal, sums.nonfinite), terms, strict=True
        ):
            assert found == pytest.approx(np.add.reduceat(term.sum(others), starts))
    order = np.argsort(-np.where(is_nan, np.inf, np.abs(error)).ravel(), kind="stable")
    assert [flat for _, flat, *_ in tally.worst] == order[:10].tolist()
    edges = np.linspace(-9, 9, 20)
    assert histogram_of(blocks(target), edges).tolist() == np.histogram(target[~is_nan], edges)[0].tolist()
