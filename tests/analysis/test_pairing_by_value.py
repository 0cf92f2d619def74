"""A port under other names, with fused projections and decode steps, against its original."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracemill
from tracemill.analysis.compare.logits import divergence
from tracemill.analysis.compare.mapping import entries_of
from tracemill.analysis.compare.parts import Part
from tracemill.analysis.compare.slices import Slice, split_name

RNG = np.random.default_rng(5)
WIDTH, TOKENS, BLOCKS, VOCABULARY = 32, 12, 4, 200
X = RNG.standard_normal((1, TOKENS, WIDTH))
SIZES = {"q": WIDTH, "k": 16, "v": 16, "o": WIDTH}
WEIGHTS = [
    {name: RNG.standard_normal((2 * WIDTH if name == "o" else WIDTH, size)) / 6 for name, size in SIZES.items()}
    for _ in range(BLOCKS)
]
HEAD = RNG.standard_normal((WIDTH, VOCABULARY)) / 6
# Channels 0, 8, 1, 9 and so on of each head of 16.
IN_TURNS = np.arange(WIDTH).reshape(-1, 2, 8).swapaxes(1, 2).ravel()
MAPPING = {
    "embed": "table",
    "layers.{n}.q_proj": "blk.{n}.qkv[0:32 interleaved 16]",
    "layers.{n}.k_proj": "blk.{n}.qkv[32:48]",
    "layers.{n}.v_proj": "blk.{n}.qkv[48:64]",
    "layers.{n}.o_proj": "blk.{n}.wo",
    "layers.{n}": "blk.{n}",
    "logits": "scores",
}


def forward(x, *, is_port=False, broken=None, shift=0.0):
    dump = {"table" if is_port else "embed": x}
    for n, weights in enumerate(WEIGHTS):
        q, k, v = (x @ weights[name] for name in "qkv")
        hidden = np.tanh(np.concatenate([q, k, v], -1))
        update = (hidden[..., ::-1] * 5 if n == broken else hidden) @ weights["o"]
        x = x + update
        if is_port:
            fused = np.concatenate([q[..., IN_TURNS], k, v], -1)
            dump |= {f"blk.{n}.qkv": fused, f"blk.{n}.wo": update, f"blk.{n}": x}
        else:
            dump |= {f"layers.{n}.{name}_proj": each for name, each in zip("qkvo", (q, k, v, update), strict=True)}
            dump |= {f"layers.{n}": x}
    dump["scores" if is_port else "logits"] = x @ HEAD + shift
    return {name: values.astype(np.float32) for name, values in dump.items()}


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    root = tmp_path_factory.mktemp("ports") / "dumps"
    root.mkdir()
    other = forward(RNG.standard_normal(X.shape), is_port=True)
    runs = {
        "original": forward(X),
        "port": forward(X, is_port=True),
        "broken_first": forward(X, is_port=True, broken=0),
        "broken_third": forward(X, is_port=True, broken=2),
        "shifted": forward(X, shift=3),
        "other_input": other,
        "only_the_table": {"table": X.astype(np.float32), "extra": X[..., :20], "scores": other["scores"]},
    }
    port, boxes = runs["port"], X[..., :8] * 2
    runs |= {
        "reordered": port
        | {"scores": port["scores"][..., np.arange(VOCABULARY).reshape(-1, 2, 4).swapaxes(1, 2).ravel()]},
        "halved": port | {"scores": port["scores"][..., :100]},
        "flat": {"stem": X, "conv": np.sin(X), "act": np.exp(X), "logits": X @ HEAD},
        "nested": {"one.cv": X, "one": X, "two.cv": np.cos(X), "two.act": np.exp(X) * 1.2, "scores": X @ HEAD * 1.2},
        "two_heads": {"embed": X, "boxes": boxes, "logits": X @ HEAD},
        "right_head": {"table": X, "corners": boxes, "scores": X @ HEAD},
        "wrong_head": {"table": X, "corners": X[..., 8:16], "scores": X @ HEAD},
    }
    batch = np.concatenate([X, X[:, ::-1]])
    steps = {
        "uncached": {step: forward(X[:, : 10 + step]) for step in range(3)},
        "lengths": {0: forward(-X[:, :5]), 1: forward(-X[:, :7]), 2: forward(X)},
        "third_step": {2: forward(X)},
        "batch": {0: forward(batch)},
        "batch_decoded": {0: forward(batch[:, :10]), 1: forward(batch[:, 10]), 2: forward(batch[:, 11])},
    }
    for run, passes in steps.items():
        (root / run).mkdir()
        for step, tensors in passes.items():
            np.savez(root / run / f"step_{step}.npz", **tensors)
    for run, tensors in runs.items():
        np.savez(root / f"{run}.npz", **tensors)
    for run, cuts in (("decoded", (0, 9, 10, 11, 12)), ("stopped", (0, 9, 10))):
        (root / run).mkdir()
        for step, (start, stop) in enumerate(pairwise(cuts)):
            tensors = forward(X[:, start:stop], is_port=True, broken=1 if (run, step) == ("decoded", 2) else None)
            np.savez(root / run / f"step_{step}.npz", **tensors)
    tracemill.ingest(list(root.iterdir()), root.parent / "lake", jobs=1)
    with tracemill.open(root.parent / "lake") as opened:
        yield opened


def judged(lake, target, reference="original", **options):
    lake.compare(reference, target, **options)
    return lake.verdict(reference, target)


def test_a_healthy_port_needs_no_map_and_gives_one_that_works(lake, tmp_path):
    verdict = judged(lake, "port")
    assert verdict.mapping == MAPPING
    assert verdict.matched_by == {"value": 2 + 5 * BLOCKS}
    assert verdict.passes(fail_on_divergence=True, min_sqnr=100)

    lake.save_mapping("original", "port", tmp_path / "map.json")
    assert json.loads((tmp_path / "map.json").read_text()) == MAPPING
    again = judged(lake, "port", mapping=tracemill.read_mapping(tmp_path / "map.json"))
    assert again.matched_by == {"mapping": 2 + 5 * BLOCKS}
    assert again.passes(fail_on_divergence=True, min_sqnr=100)


def test_the_reference_may_be_the_fused_side(lake):
    verdict = judged(lake, "original", reference="port")

    assert verdict.mapping["blk.{n}.qkv[32:48]"] == "layers.{n}.k_proj"
    assert verdict.passes(fail_on_divergence=True, min_sqnr=100)


@pytest.mark.parametrize(("run", "block", "how"), [("broken_first", 0, "order"), ("broken_third", 2, "pattern")])
def test_a_fault_that_destroys_the_likeness_is_still_named(lake, run, block, how):
    verdict = judged(lake, run)

    assert verdict.fault.op == f"layers.{block}.o_proj"
    assert [pair.matched_by for pair in verdict.pairs if pair.op == verdict.fault.op] == [how]
    assert verdict.mapping.items() <= MAPPING.items()


def test_unlike_values_are_not_paired_and_pass_no_gate(lake):
    with pytest.raises(tracemill.TracemillError, match="same input"):
        lake.compare("original", "other_input")

    assert not judged(lake, "only_the_table").passes(fail_on_divergence=True)


def test_parts_that_are_mapped_to_one_fused_tensor_find_their_slices(lake):
    mapping = {f"layers.*.{name}_proj": "blk.*.qkv" for name in "qkv"}

    verdict = judged(lake, "broken_third", mapping=mapping | {"logits": "scores[0:999]"})

    assert verdict.mapping.items() >= {key: value for key, value in MAPPING.items() if "qkv" in value}.items()
    assert [pair.note for pair in verdict.pairs if pair.op == "logits"] == [
        "'scores' has the shape [1, 12, 200], and so no slice [0:999]"
    ]


def test_decode_steps_are_held_against_their_positions(lake):
    verdict = judged(lake, "decoded")
    assert (verdict.fault.op, verdict.fault.step, verdict.gaps) == ("layers.1.o_proj", 2, [])
    assert min(pair.sqnr_db for pair in verdict.pairs if pair.step != 2) > 100

    assert judged(lake, "stopped").gaps == ["'stopped' stops after 10 of the 12 tokens"]


@pytest.mark.parametrize(("reference", "target"), [("original", "uncached"), ("batch", "batch_decoded")])
def test_decoding_without_a_cache_or_a_token_axis_is_healthy(lake, reference, target):
    assert judged(lake, target, reference).passes(fail_on_divergence=True, min_sqnr=100)


def test_steps_of_other_lengths_are_not_taken_for_decoding(lake):
    verdict = judged(lake, "lengths", "third_step")

    assert verdict.fault is None
    assert {(pair.step, pair.sqnr_db) for pair in verdict.pairs if pair.sqnr_db is not None} == {(2, np.inf)}


@pytest.mark.parametrize("run", ["reordered", "halved"])
def test_a_rearranged_final_output_passes_only_with_a_map(lake, run):
    verdict = judged(lake, run)

    assert "the final output matches only as" in verdict.gaps[0]
    assert not verdict.passes(fail_on_divergence=True)
    assert judged(lake, run, mapping=verdict.mapping).passes(fail_on_divergence=True)


def test_a_parent_that_only_one_run_has_does_not_hide_the_op_after_it(lake):
    assert judged(lake, "nested", "flat").fault.op == "conv"


def test_a_wrong_head_before_the_last_fails_the_gate(lake):
    assert judged(lake, "right_head", "two_heads").passes(fail_on_divergence=True)
    assert "'boxes'" in judged(lake, "wrong_head", "two_heads").gaps[0]


def test_kl_ignores_a_shift_and_is_what_numpy_gives(lake):
    assert judged(lake, "shifted").passes(max_kl=1e-9)

    verdict = judged(lake, "broken_third")
    logits = forward(X)["logits"][0].astype(float), forward(X, broken=2)["logits"][0].astype(float)
    p, q = (np.exp(each) / np.exp(each).sum(1, keepdims=True) for each in logits)
    assert verdict.comparison.output_kl == pytest.approx((p * np.log(p / q)).sum(1).mean())
    assert verdict.comparison.top1_agreement == (p.argmax(1) == q.argmax(1)).mean()
    assert [failure.kind for failure in verdict.failures(max_kl=0.01)] == ["above_max_kl"]


def test_a_nan_in_the_targets_logits_is_an_infinite_kl():
    found = divergence([np.array([1.0, 2, 3, 1, 2, -np.inf])], [np.array([np.nan, 2, 3, 1, 2, -np.inf])], 3)

    assert found == {"rows": 2, "sum_kl": np.inf, "agreeing_rows": 1}


def test_a_name_wins_over_a_pattern_and_a_placeholder_must_be_known():
    names = {"a.1.x", "a.2.x", "a.3.y"}, {"b.1", "b.2", "c"}

    found = entries_of({"a.{i}.*": "b.{i}", "a.2.x": "c"}, *names)

    assert {entry.written for entry in found} == {("a.1.x", "b.1"), ("a.2.x", "c")}
    with pytest.raises(tracemill.UsageError, match="placeholder"):
        entries_of({"a.{i}.x": "b.{j}"}, *names)


@given(
    st.integers(0, 3), st.integers(1, 3), st.sampled_from([None, 12]), st.sampled_from([None, 2]), st.integers(1, 50)
)
def test_a_slice_is_numpys_in_blocks_of_any_size(start, pairs, period, head, block):
    cut, values = Slice(start, start + 2 * pairs, period, head), np.arange(5 * 24).reshape(5, 24)
    blocks = np.split(values.ravel(), range(block, values.size, block))

    found = Part(values.shape, {0: [1, 3], 1: cut.indices(24).tolist()}).of(blocks)

    expected = values[[1, 3]].reshape(2, -1, period or 24)[..., start : start + 2 * pairs]
    assert np.concatenate(list(found)).tolist() == expected.ravel().tolist()
    assert split_name(f"a[0]{cut}") == ("a[0]", cut)
