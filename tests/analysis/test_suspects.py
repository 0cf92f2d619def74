"""The verdict on chains of tensors whose errors are set by hand."""

import numpy as np
import pytest

import tracemill
from builders import rows

RNG = np.random.default_rng(1)
NAMES = [f"blocks.{block}.{op}" for block in range(4) for op in ("norm", "q_proj", "k_proj", "act")]
REFERENCE = {name: RNG.standard_normal((32, 64)) for name in NAMES}
VERDICT = "SELECT op FROM first_divergence"


def noisy(decibels, reference=REFERENCE):
    """Each tensor with noise of this SQNR; the last figure goes for the rest."""
    levels = [*decibels, *decibels[-1:] * len(reference)]
    return {
        name: values + RNG.standard_normal(values.shape) * 10 ** (-level / 20)
        for (name, values), level in zip(reference.items(), levels, strict=False)
    }


@pytest.fixture
def compared(tmp_path, load):
    def compare(target, reference=REFERENCE, healthy=None, **options):
        runs = {"reference": reference, "target": target} | ({"healthy": healthy} if healthy else {})
        for run, tensors in runs.items():
            np.savez(tmp_path / f"{run}.npz", **tensors)
        lake = load(*(tmp_path / f"{run}.npz" for run in runs))
        lake.compare("reference", "target", baseline=healthy and "healthy", **options)
        return lake

    return compare


def scaled_channel(values):
    return values * np.where(np.arange(64) == 9, 2, 1)


@pytest.mark.parametrize(
    ("spoil", "clue"),
    [
        (scaled_channel, "Channel 9 is the reference times 2"),
        (lambda values: values.clip(-1.8, 1.8), "clipped"),
        (lambda values: values + 0.1 * np.sin(3 * values), "depends on the reference value"),
    ],
)
def test_an_error_with_a_pattern_is_a_fault_where_noise_of_its_size_is_not(compared, spoil, clue):
    """Each leaves 18 to 23 dB, in a run at 28."""
    target = noisy([28] * 9 + [18] + [24])
    assert rows(compared(target), VERDICT) == []

    target[NAMES[9]] = spoil(noisy([28])[NAMES[9]])

    ((op, reason),) = rows(compared(target), "SELECT op, reason FROM first_divergence")
    assert op == NAMES[9]
    assert clue in reason


def test_noise_that_every_product_adds_is_the_runs_precision_and_one_products_is_a_fault(compared):
    lake = compared(noisy([np.inf, 38, 39, 36, 35, 33, 34, 32]))
    assert rows(lake, VERDICT) == []
    assert "weights that seem quantised (38 dB" in rows(lake, "SELECT precision FROM comparisons")[0][0]
    (failure,) = lake.verdict("reference", "target").failures(fail_on_divergence=True)
    assert failure.kind == "assumed_precision"
    lake.compare("reference", "target", precision="int8")
    assert lake.verdict("reference", "target").passes(fail_on_divergence=True)

    assert rows(compared(noisy([np.inf, 38, np.inf, 36, 35, 33, 34, 32])), VERDICT) == [(NAMES[1],)]


def test_two_faults_are_listed_in_order_and_a_doubtful_one_gives_way(compared):
    suspects = "SELECT op FROM suspects WHERE is_fault"

    assert rows(compared(noisy([90] * 5 + [50] * 7 + [5])), suspects) == [(NAMES[5],), (NAMES[12],)]
    assert rows(compared(noisy([90] * 5 + [68] * 7 + [5])), suspects) == [(NAMES[12],), (NAMES[5],)]


def test_a_difference_that_reaches_nothing_is_no_fault_unless_it_is_an_output(compared):
    lake = compared(noisy([130] * 5 + [0, 130]))
    assert rows(lake, "SELECT op, is_fault FROM suspects") == [(NAMES[5], False)]

    assert rows(compared(noisy([130] * 15 + [0])), VERDICT) == [(NAMES[15],)]


def test_reordered_indices_and_unwritten_memory_hide_no_fault(compared):
    chain = dict(list(REFERENCE.items())[:8])
    ids, rest = np.arange(64).reshape(16, 4), {name: REFERENCE[name] for name in NAMES[8:]}

    reordered = compared(
        noisy([130], chain) | {"topk": ids[:, ::-1]} | noisy([130], rest), chain | {"topk": ids} | rest
    )
    assert rows(reordered, VERDICT) == []

    garbage, zeros = ({"aten.empty_like.default": np.full(32, value)} for value in (np.nan, 0))
    lake = compared(noisy([130], chain) | garbage | noisy([130, 10], rest), chain | zeros | rest)
    assert rows(lake, VERDICT) == [(NAMES[9],)]


def test_a_baseline_finds_what_no_threshold_can_and_excuses_what_it_shares(compared):
    healthy = [50, 50, 22, 40]

    assert rows(compared(noisy(healthy), healthy=noisy(healthy)), VERDICT) == []
    assert rows(compared(noisy([*healthy, 40, 40, 31, 33]), healthy=noisy(healthy)), VERDICT) == [(NAMES[6],)]


def test_a_baseline_from_another_input_is_refused(compared):
    with pytest.raises(tracemill.TracemillError, match="another input"):
        compared(noisy([40]), healthy=noisy([np.inf, -3]))


def test_a_projection_with_a_short_name_is_blamed_though_its_siblings_are_sound(compared):
    reference = dict(zip(["norm", "attn.q", "attn.k", "attn.v", "attn.o", *NAMES[5:]], REFERENCE.values(), strict=True))

    assert rows(compared(noisy([130, 0, 130, 130, 3], reference), reference), VERDICT) == [("attn.q",)]


def test_the_final_outputs_error_is_stated_without_a_fault(compared, command):
    compared(noisy([22 - n for n in range(16)]))

    printed = command("compare", "reference", "target").stdout

    assert "No fault found" in printed
    stated = printed.partition(f"The final output, '{NAMES[-1]}', has an SQNR of ")[2].split()[0]
    # 22 - 15 dB. Over 2,048 values, chance moves it by about 0.2 dB.
    assert float(stated) == pytest.approx(7, abs=0.6)


@pytest.mark.parametrize(("ops", "named"), [(("",), "layers_4"), ((".up", ".down"), None)])
def test_sorted_keys_are_no_execution_order(compared, ops, named):
    reference = {f"layers_{block}{op}": RNG.standard_normal(256) for block in range(12) for op in ops}
    target = noisy([130] * 4 * len(ops) + [10], reference)

    assert rows(compared(dict(sorted(target.items())), dict(sorted(reference.items()))), VERDICT) == [(named,)]


def test_a_mapping_wins_over_names_may_share_a_target_and_lists_what_it_missed(compared):
    one, two = np.arange(4.0), np.ones(4)
    mapping = {"a": "b", "a_copy": "b", "b": "a", "typo": "a", "c": "gone"}

    lake = compared({"a": two, "b": one, "c": one}, {"a": one, "a_copy": one, "b": two, "c": two}, mapping=mapping)

    measured = rows(lake, "SELECT op, target_name, max_abs_err FROM op_precision WHERE status = 'compared'")
    assert measured == [("a", "b", 0), ("a_copy", "b", 0), ("b", "a", 0)]
    assert rows(lake, "SELECT unmatched_mapping FROM comparisons") == [(["typo -> a", "c -> gone"],)]


def test_a_dump_of_one_step_pairs_with_one_that_names_none(tmp_path, load):
    for folder in ("plain", "stepped/step_7"):
        (tmp_path / folder).mkdir(parents=True)
        np.save(tmp_path / folder / "x", np.ones(3))

    assert load(tmp_path / "plain", tmp_path / "stepped").compare("plain", "stepped")["step"].to_list() == [7]


@pytest.mark.parametrize(("padding", "widths"), [("end", (0, 3)), ("start", (3, 0))])
def test_the_real_rows_of_a_padded_tensor(compared, padding, widths):
    real = REFERENCE[NAMES[0]]
    padded, other = ({"x": np.pad(real, (widths, (0, 0)), constant_values=fill)} for fill in (9, -9))
    errors = "SELECT max_abs_err, compared_count FROM op_precision"

    assert f"--padding {padding}" in rows(compared(padded, {"x": real}), "SELECT note FROM op_precision")[0][0]
    assert rows(compared(padded, {"x": real}, padding=padding), errors) == [(0, 32 * 64)]
    assert rows(compared(padded, other, padding=padding, real_rows=32), errors) == [(0, 32 * 64)]


@pytest.mark.parametrize("options", [{"jobs": -1}, {"jobs": 0}, {"padding": "left"}, {"baseline": "target"}])
def test_a_bad_option_leaves_the_stored_comparison(compared, options):
    lake = compared(noisy([130] * 5 + [10]))

    with pytest.raises(tracemill.UsageError):
        lake.compare("reference", "target", **options)

    assert rows(lake, VERDICT) == [(NAMES[5],)]


def test_an_unused_buffer_is_not_blamed_for_a_fault_soon_after_it(compared):
    reference = {name: RNG.standard_normal(256) for name in ("h0", "h1", "workspace", "h2", "h3", "h4", "h5")}

    assert rows(compared(noisy([130, 130, -3, 130, 130, 25], reference), reference), VERDICT) == [("h4",)]


def test_a_wrong_output_is_a_fault_though_another_follows(compared):
    reference = {name: RNG.standard_normal(256) for name in ("x", "lm_logits", "c", "b", "a")}

    assert rows(compared(noisy([130, 10, 130], reference), reference), VERDICT) == [("lm_logits",)]
