"""What the verdict expects of each tensor: what was recorded comes before what the errors suggest."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import tracemill

RNG = np.random.default_rng(3)
NAMES = [f"blocks.{block}.{op}" for block in range(3) for op in ("norm", "q_proj", "act", "o_proj")]
REFERENCE = {name: RNG.standard_normal((32, 64)).astype(np.float32) for name in NAMES}
STEPS = 13


def noisy(*decibels):
    """Each tensor with noise of this SQNR; the last figure goes for the rest."""
    levels = [*decibels, *decibels[-1:] * len(NAMES)]
    noise = (RNG.standard_normal((32, 64)).astype(np.float32) * np.float32(10 ** (-level / 20)) for level in levels)
    return {name: values + next(noise) for name, values in REFERENCE.items()}


def capture(folder, *steps, quantised=(), inputs=None):
    """As DumpLayers writes it. Each tensor feeds the next, unless `inputs` says otherwise."""
    for step, tensors in enumerate(steps):
        (layers := folder / f"step_{step}" / "rank_0" / "layers").mkdir(parents=True)
        names = list(tensors)
        for seq, (name, values) in enumerate(tensors.items()):
            fed_by = (inputs or {}).get(name, names[max(seq - 1, 0) : seq])
            layer = {"step": step, "rank": 0, "seq": seq, "call": 0, "module": name, "op_type": "Layer"}
            layer |= {"role": "output", "inputs": [f"{each}#0" for each in fed_by], "precision": {}}
            layer |= {"quantised": {"method": "weight-only", "weight_bits": 8}} if name in quantised else {}
            save_file({name: values}, layers / f"{seq:06d}.safetensors", {"tracemill_layer": json.dumps(layer)})


def with_hidden_tensor(tensors):
    """NAMES[4] is fed by NAMES[2] through a tensor that the other run lacks, and by the exact NAMES[3]."""
    items = list(tensors.items())
    return dict([*items[:4], ("hidden", np.zeros(5, np.float32)), *items[4:]])


@pytest.fixture(scope="module")
def verdict(tmp_path_factory):
    root = tmp_path_factory.mktemp("expected") / "dumps"
    inf, late = np.inf, NAMES[5:]
    capture(root / "exact", REFERENCE)
    capture(root / "like_int8", noisy(inf, 38, 38, 36, 35, 33, 34, 32))
    capture(root / "partly", noisy(*[inf] * 5, 40), quantised=late)
    capture(root / "partly_broken", noisy(inf, 45, 45, 45, 45, 40), quantised=late)
    flow = {"hidden": [NAMES[2]], NAMES[3]: [NAMES[0]], NAMES[4]: ["hidden", NAMES[3]]}
    capture(root / "hidden", with_hidden_tensor(noisy(inf, inf, 40, inf, 40)), quantised=[NAMES[2]], inputs=flow)
    capture(root / "steps", *[REFERENCE] * STEPS)
    # 15 dB below int8's 41 and below its peers scores 15 + 15 / 2: over 20, and under 20 + 4 sqrt(2 ln 13) = 29.
    usual, odd, wrong = (noisy(*[45] * 5, level, later) for level, later in ((45, 45), (26, 38), (5, 20)))
    capture(root / "one_odd_step", *[usual] * (STEPS - 1), odd, quantised=NAMES)
    capture(root / "all_odd_steps", *[odd] * STEPS, quantised=NAMES)
    capture(root / "one_wrong_step", *[usual] * (STEPS - 1), wrong, quantised=NAMES)
    outlier = REFERENCE | {NAMES[5]: np.where(np.arange(64 * 32).reshape(32, 64) == 7, 127, REFERENCE[NAMES[5]])}
    plain = {
        "plain": REFERENCE,
        "codes": {name: np.rint(values * 25).astype(np.int8) for name, values in REFERENCE.items()},
        "scaled": {name: values * np.float32(1.0004 if name in late else 1) for name, values in REFERENCE.items()},
        "outlier": outlier,
        "outlier_rounded": noisy(*[inf] * 5, 20) | {NAMES[5]: np.rint(outlier[NAMES[5]])},
    }
    for run, tensors in plain.items():
        np.savez(root / f"{run}.npz", **tensors)
    tracemill.ingest(list(root.iterdir()), root.parent / "lake", jobs=1)
    with tracemill.open(root.parent / "lake") as lake:

        def judged(reference, target):
            lake.store_comparison(reference, target)
            return lake.verdict(reference, target)

        yield judged


@pytest.mark.parametrize(
    ("reference", "target", "culprit"),
    [
        ("exact", "like_int8", NAMES[1]),
        ("exact", "partly", None),
        ("partly", "exact", None),
        ("exact", "partly_broken", NAMES[1]),
        ("exact", "hidden", None),
        ("steps", "one_odd_step", None),
        ("steps", "all_odd_steps", NAMES[5]),
        ("steps", "one_wrong_step", NAMES[5]),
    ],
)
def test_the_op_that_is_named(verdict, reference, target, culprit):
    found = verdict(reference, target)

    assert (found.fault and found.fault.op) == culprit
    assert found.passes(fail_on_divergence=True) == (culprit is None)


def test_codes_without_a_scale_are_no_fault_and_pass_no_gate(verdict):
    found = verdict("plain", "codes")

    assert found.fault is None
    assert {pair.status for pair in found.pairs} == {"not_comparable"}
    assert "int8 codes without a scale" in found.pairs[0].note
    assert not found.passes(fail_on_divergence=True)


def test_a_reason_has_the_digits_that_matter(verdict):
    assert "the reference times 1.0004." in verdict("plain", "scaled").fault.reason


def test_rounding_under_an_outlier_is_called_that(verdict):
    reason = verdict("outlier", "outlier_rounded").fault.reason

    assert "rounded to steps of 1," in reason
    assert "an outlier of 127 sets the scale" in reason
