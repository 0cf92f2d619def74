"""Loss scales, skipped steps and separate events, in one lake."""

import math

import pytest

import tracemill
from statistics_logs import rank_file, text_of

torch = pytest.importorskip("torch")

from tracemill.capture import LogStatistics, Schedule  # noqa: E402

INF, NAN = math.inf, math.nan
LOGS = {
    "recovers": {"a_gradient_max": [INF, INF, 1, 1, 1, INF, 1, 1], "a_output_max": [1] * 8},
    "never_recovers": {"a_gradient_max": [1] * 6 + [NAN] * 2},
    "two_events": {"a_output_max": [1] * 20 + [50] * 19 + [NAN], "b_output_max": [1] * 30 + [50] * 9 + [NAN]},
    # As if each weight grew in proportion to the step number.
    "warm_up": {"a_output_max": [((i + 1) / 10) ** 2 for i in range(40)], "a_wgrad_max": [i**3 + 1 for i in range(40)]},
}


def train(folder, weights, scales, dtype=torch.float16):
    """The output is the weight, and the gradients are the scale."""
    model = torch.nn.Linear(1, 1, bias=False)
    with LogStatistics(folder, Schedule(), model, gradients=True) as tool:
        for weight, scale in zip(weights, scales, strict=True):
            model.weight.data.fill_(weight)
            with tool.step():
                with torch.autocast("cpu", dtype):
                    loss = model(torch.ones(1, 1)).float().sum()
                (torch.amp.GradScaler("cpu", scale).scale(loss) if dtype == torch.float16 else loss * scale).backward()


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    train(runs / "rescaled", [1] * 12, [1.0] * 8 + [4096.0] * 4)
    train(runs / "skips_then_overflows", [32752] * 8 + [1e6], [2.0**17, 2.0**16] + [2.0**15] * 7)
    train(runs / "skips_last", [1] * 6, [2.0**15] * 5 + [2.0**16])
    train(runs / "no_scaler", [1] * 8, [1] * 5 + [INF, 1, 1], torch.bfloat16)
    for run, series in LOGS.items():
        (runs / run).mkdir()
        (runs / run / rank_file(0)).write_text(text_of(series))
    folder = tmp_path_factory.mktemp("events") / "lake"
    tracemill.ingest(sorted(runs.iterdir()), folder, jobs=1)
    with tracemill.open(folder) as opened:
        yield opened


def test_only_faults_are_events(lake):
    assert lake.sql("SELECT run, event, kind, first_bad_step, nonfinite_step FROM anomalies ORDER BY ALL").rows() == [
        ("never_recovers", 1, "nonfinite", 60, 60),
        ("no_scaler", 1, "nonfinite", 5, 5),
        ("skips_then_overflows", 1, "growth", 8, 8),
        ("two_events", 1, "growth", 200, 390),
        ("two_events", 2, "growth", 300, 390),
        ("two_events", 3, "nonfinite", 390, 390),
    ]


def test_skipped_steps_are_listed_with_their_scale(lake):
    assert lake.sql("SELECT run, step, loss_scale FROM skipped_steps ORDER BY ALL").rows() == [
        *(("recovers", step, None) for step in (0, 10, 50)),
        ("skips_last", 5, 2**16),
        ("skips_then_overflows", 0, 2**17),
        ("skips_then_overflows", 1, 2**16),
    ]


def test_an_overflow_says_how_near_the_limit_was(lake):
    ((share, reason),) = lake.sql("SELECT limit_share, reason FROM anomalies WHERE run = 'skips_then_overflows'").rows()

    assert share == 32752 / 65504
    assert "At step 7 the nearest to its type's limit of 65,504 was the output" in reason


def test_findings_and_the_summary_tell_each_event(lake):
    findings = lake.sql("SELECT finding FROM findings WHERE run = 'two_events' AND kind = 'anomaly'").rows()
    logged = lake.summary("two_events").statistics

    assert [finding[:4] for (finding,) in findings] == ["The ", "Then", "Then"]
    assert ["at step 300" in reason for reason in (logged.anomaly, *logged.later_anomalies)] == [False, True, False]
    assert lake.summary("recovers").statistics.skipped_steps == 3


def test_the_scaler_is_left_as_it_was(out):
    before = torch.amp.GradScaler.scale
    train(out, [1], [2.0])

    assert torch.amp.GradScaler.scale is before
