"""One reference against the ranks of a tensor-parallel MLP."""

import numpy as np
import pytest

from builders import rows

RNG = np.random.default_rng(0)
X, UP, DOWN = RNG.standard_normal((6, 32)), RNG.standard_normal((32, 96)), RNG.standard_normal((96, 32))
WHOLE = {"x": X, "up": X @ UP, "down": X @ UP @ DOWN, "out": X + X @ UP @ DOWN}
VERDICT = "SELECT op, rank FROM first_divergence"


def sharded(columns, spoil=lambda name, rank, values: values):
    ups = [spoil("up", rank, X @ UP[:, own]) for rank, own in enumerate(columns)]
    downs = [spoil("down", rank, ups[rank] @ DOWN[own]) for rank, own in enumerate(columns)]
    return [{"x": X, "up": up, "down": down, "out": X + sum(downs)} for up, down in zip(ups, downs, strict=True)]


@pytest.fixture
def saved(tmp_path):
    def save(run, ranks):
        for rank, tensors in enumerate(ranks):
            (tmp_path / run / f"rank_{rank}").mkdir(parents=True)
            np.savez(tmp_path / run / f"rank_{rank}/layers.npz", **tensors)
        return tmp_path / run

    return save


@pytest.fixture
def compared(saved, load):
    def compare(ranks):
        lake = load(saved("whole", [WHOLE]), saved("sharded", ranks))
        lake.compare("whole", "sharded")
        return lake

    return compare


HALVES = np.split(np.arange(96), 2)


@pytest.mark.parametrize(
    "columns",
    [
        HALVES,
        np.split(np.arange(96), [40, 80]),
        list(np.arange(96).reshape(3, 2, 16).transpose(1, 0, 2).reshape(2, 48)),
    ],
    ids=["even", "uneven", "fused"],
)
def test_pieces_and_partial_sums_of_a_healthy_run_match(compared, columns):
    lake = compared(sharded(columns))

    found = rows(lake, "SELECT op, any_value(sharding), count(*), min(sqnr_db) > 200 FROM op_precision GROUP BY op")
    kinds = {"x": None, "up": "split", "down": "summed", "out": None}
    assert sorted(found) == sorted((op, kind, len(columns), True) for op, kind in kinds.items())
    assert rows(lake, VERDICT) == []


@pytest.mark.parametrize(
    ("op", "change", "rank"), [("up", 1.0, 1), ("down", np.nan, 1), ("down", 5.0, None)], ids=["piece", "nan", "term"]
)
def test_the_rank_at_fault_is_named_where_it_can_be_known(compared, op, change, rank):
    lake = compared(sharded(HALVES, lambda name, rank, values: values + change if (name, rank) == (op, 1) else values))

    assert rows(lake, VERDICT) == [(op, rank)]


def test_the_worst_element_of_a_piece_is_placed_in_the_whole(compared):
    ranks = sharded(HALVES)
    ranks[1]["up"][2, 5] += 1

    assert rows(compared(ranks), "SELECT worst_index FROM op_precision WHERE op = 'up' AND rank = 1") == [([2, 53],)]


def test_equal_copies_at_half_the_value_are_no_partial_sums(compared):
    assert rows(compared([WHOLE | {"out": WHOLE["out"] / 2}] * 2), VERDICT) == [("out", 0)]


def test_the_gate_fails_while_a_rank_is_unexamined(saved, command):
    command("ingest", saved("two", [WHOLE] * 2), saved("three", [WHOLE] * 3))

    for runs in (("two", "three"), ("three", "two")):
        done = command("compare", *runs, "--fail-on-divergence")
        assert done.returncode == 1
        assert "nothing was compared on rank 2" in done.stderr


@pytest.mark.parametrize("lose", [lambda ranks: ranks[:2], lambda ranks: [*ranks[:2], {"x": X}]], ids=["gone", "died"])
def test_the_gate_fails_without_one_ranks_shards(saved, command, lose):
    command("ingest", saved("whole", [WHOLE]), saved("sharded", lose(sharded(np.split(np.arange(96), 3)))))

    assert command("compare", "whole", "sharded", "--fail-on-divergence").returncode == 1


def test_data_parallel_copies_of_a_tensor_parallel_pair(compared):
    assert rows(compared(sharded(HALVES) * 2), "SELECT min(sqnr_db) > 200, count(*) FROM op_precision") == [(True, 16)]


def test_pipeline_stages_come_in_order_of_rank(saved, load):
    stages = [{f"{op}{rank}": X * (n + 1) for n, op in enumerate(("z", "y", "b", "a"))} for rank in (0, 1)]
    wrong = [stages[0] | {"a0": X * 8}, {name: 2 * values for name, values in stages[1].items()}]
    lake = load(saved("right", stages), saved("wrong", wrong))

    lake.compare("right", "wrong")

    assert rows(lake, VERDICT) == [("a0", 0)]
