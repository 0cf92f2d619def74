import ml_dtypes
import numpy as np
import pytest

from builders import rows

torch = pytest.importorskip("torch")

from tracemill.capture import LogStatistics, Schedule, statistics  # noqa: E402


def log(out, model, batches, **options):
    with LogStatistics(out, Schedule(), model, **options) as tool:
        for batch in batches:
            with tool.step():
                result = model(batch)
                if options.get("gradients"):
                    result.sum().backward()
    return out


def test_statistics_are_those_of_numpy_and_ml_dtypes(out, load, monkeypatch):
    monkeypatch.setattr(statistics, "BLOCK_VALUES", 300)
    random = np.random.default_rng(0)
    finite = np.append(random.normal(size=997) * np.exp(random.normal(size=997) * 5), [0, 2**-10, 448]).astype("f4")
    values = torch.tensor([*finite, np.nan, np.inf])
    stored = dict(rows(load(log(out, torch.nn.Identity(), [values])), "SELECT stat, value FROM tensor_stats"))

    wide = finite.astype("f8")
    amax = np.abs(wide).max()

    def lost(scaled):
        return 100 * np.sum((scaled.astype(ml_dtypes.float8_e4m3fn) == 0) & (wide != 0)) / 1002

    assert stored == pytest.approx(
        {
            "nonfinite_count": 2,
            "min": wide.min(),
            "max": wide.max(),
            "mean": wide.mean(),
            "std": wide.std(ddof=1),
            "l1_norm": np.linalg.norm(wide, 1),
            "l2_norm": np.linalg.norm(wide),
            "cur_amax": amax,
            "dynamic_range": np.log2(amax / np.abs(wide[wide != 0]).min()),
            "fp8_current_scaling_underflows%": lost(wide * 448 / amax),
            "unscaled_e4m3_underflows%": lost(wide),
            "unscaled_e4m3_overflows%": 100 * np.sum(np.abs(wide) > 448) / 1002,
        },
        rel=1e-12,
    )


def test_steps_are_one_series_in_which_a_fault_is_found(out, load):
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Linear(16, 16))

    def batches():
        for step in range(12):
            model[1].weight.data *= 50 if step == 10 else 1
            yield torch.randn(32, 16)

    lake = load(log(out, model, batches(), include="Linear", gradients=True))

    assert rows(lake, "SELECT max(attempt), list(DISTINCT tensor ORDER BY tensor) FROM tensor_stats") == [
        (0, ["gradient", "output", "weight", "wgrad"])
    ]
    assert rows(lake, "SELECT layer, tensor, last_good_step, first_bad_step FROM first_anomaly") == [
        ("1", "weight", 9, 10)
    ]
    assert ("unscaled_e5m2",) in rows(lake, "SELECT recipe FROM fp8_ranges WHERE tensor = 'wgrad'")


@pytest.mark.parametrize(
    ("first", "last", "anomaly"),
    [(-np.inf, -np.inf, []), (-np.inf, np.nan, [("nonfinite", 4)]), (0, -np.inf, [("nonfinite", 4)])],
)
def test_only_an_infinity_that_was_always_there_is_a_mask(out, load, first, last, anomaly):
    batches = [torch.tensor([1, 2, value], dtype=torch.float32) for value in [first] * 4 + [last]]

    assert (
        rows(load(log(out, torch.nn.Identity(), batches)), "SELECT kind, first_bad_step FROM first_anomaly") == anomaly
    )
