"""What the four tools share."""

import copy
import pickle
import tempfile

import pytest

from builders import rows

torch = pytest.importorskip("torch")

from tracemill.capture import CaptureWarning, DumpLayers, LogStatistics, Profile, Schedule, VerifyOps  # noqa: E402


def optrace(*arguments, **options):
    return Profile(*arguments, level="optrace", **options)


def dump_all(*arguments, **options):
    return DumpLayers(*arguments, weights=True, gradients=True, **options)


every_tool = pytest.mark.parametrize("make", [optrace, dump_all, VerifyOps, LogStatistics])


def network():
    return torch.nn.Sequential(
        torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(True), torch.nn.Dropout(), torch.nn.Linear(8, 2)
    )


def is_untouched(model):
    hooks = [module._forward_hooks or module._forward_pre_hooks for module in model.modules()]
    hooks += [weight._backward_hooks for weight in model.parameters()]
    is_in_mode = torch._C._len_torch_dispatch_stack() or torch.utils._python_dispatch.is_in_torch_dispatch_mode()
    return not (any(hooks) or is_in_mode or torch.autograd._profiler_enabled())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start_step": 5, "end_step": 4}, "before start_step"),
        ({"every": 0}, "every"),
        ({"start_step": -1}, "start_step"),
        ({"end_step": 2.5}, "end_step"),
        ({"ranks": 0}, "a list"),
    ],
)
def test_a_wrong_schedule_is_an_error(options, cause):
    with pytest.raises(ValueError, match=cause):
        Schedule(**options)


@every_tool
def test_both_flags_are_an_error_when_the_tool_is_created(make, out):
    with pytest.raises(ValueError, match="both"):
        make(out, Schedule(), fp16=True, bf16=True)


def test_a_selection_that_matches_nothing_is_an_error_when_the_tool_is_created(out):
    with pytest.raises(ValueError, match="No module"):
        DumpLayers(out, Schedule(start_step=1000), network(), include="Conv*")


@every_tool
def test_an_unsampled_step_has_no_hooks_and_writes_nothing(make, out, tmp_path, monkeypatch):
    (tmp_path / "system").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "system"))
    model, touched, wrote = network(), [], []
    with make(out, Schedule(start_step=1, end_step=5, every=2), model) as tool:
        for step in range(7):
            before = set(out.rglob("*"))
            with tool.step():
                model(torch.randn(4, 8)).sum().backward()
                touched += [] if is_untouched(model) else [step]
            assert is_untouched(model)
            wrote += [] if set(out.rglob("*")) == before else [step]

    assert touched == wrote == [1, 3]
    assert sorted(folder.relative_to(out).as_posix() for folder in out.glob("*/*")) == [
        "rank_0/step_1",
        "rank_0/step_3",
    ]
    assert [path for path in (tmp_path / "system").rglob("*") if path.is_file()] == []


@every_tool
def test_training_gives_the_same_weights_with_a_tool_as_without(make, out):
    def train(schedule):
        torch.manual_seed(1)
        model = network()
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        with make(out, schedule, model) as tool:
            for _ in range(3):
                with tool.step():
                    model(torch.randn(4, 8)).square().mean().backward()
                    optimizer.step()
        return [*model.state_dict().values(), torch.get_rng_state()]

    assert all(map(torch.equal, train(Schedule()), train(Schedule(ranks=[1]))))


@every_tool
def test_an_exception_keeps_what_was_captured_and_leaves_nothing_installed(make, out, load):
    model = network()
    tool = make(out, Schedule(), model)
    with pytest.raises(RuntimeError, match="shapes"), tool.step(7):
        model(torch.randn(4, 8))
        model(torch.randn(4, 9))

    assert is_untouched(model)
    lake = load(out)
    assert rows(lake, "SELECT DISTINCT status, rank FROM sources") == [("ok", 0)]
    steps = " UNION ".join(
        f"SELECT step FROM {v}" for v in ("iterations", "tensors", "tensor_stats", "op_verification")
    )
    assert rows(lake, steps) == [(7,)]


@every_tool
@pytest.mark.parametrize(
    ("autocast", "options", "recorded"),
    [
        (False, {}, ("float32", False, False)),
        (True, {}, ("float32", False, True)),
        (False, {"torch_dtype": "bf16", "fp16": True}, ("bfloat16", True, False)),
    ],
)
def test_the_precision_is_recorded(make, out, load, autocast, options, recorded):
    model = network()
    with make(out, Schedule(), model, **options) as tool, tool.step(), torch.autocast("cpu", enabled=autocast):
        model(torch.randn(4, 8))

    assert rows(load(out), "SELECT torch_dtype, fp16, bf16 FROM run_precision") == [recorded]


@every_tool
def test_a_folder_that_cannot_be_written_is_a_warning(make, out):
    out.write_text("a file is in the way")
    model = network()
    with pytest.warns(CaptureWarning, match="cannot write"), make(out, Schedule(), model) as tool, tool.step():
        assert is_untouched(model)


def test_a_loop_that_wraps_no_step_is_told(out):
    with pytest.warns(CaptureWarning, match=r"with tool\.step"), Profile(out, Schedule()) as tool:
        tool.step()


@every_tool
def test_a_model_can_be_copied_and_pickled_in_a_sampled_step(make, out):
    model, x = network().eval(), torch.randn(4, 8)
    with make(out, Schedule(), model) as tool, tool.step():
        result = model(x)
        average, saved = copy.deepcopy(model), pickle.dumps(model)

    assert is_untouched(average)
    assert torch.equal(pickle.loads(saved)(x), result)


@every_tool
def test_a_lazy_module_can_be_sampled_on_its_first_step(make, out, load):
    model = torch.nn.LazyLinear(2)
    with make(out, Schedule(), model) as tool, tool.step():
        model(torch.ones(3))

    assert rows(load(out), "SELECT torch_dtype FROM run_precision") == [("float32",)]


@pytest.mark.filterwarnings("ignore:.*torch.func tensor")
@every_tool
def test_per_sample_gradients_are_unchanged(make, out):
    model = torch.nn.Linear(2, 1)
    with make(out, Schedule(), model) as tool, tool.step():
        gradients = torch.func.vmap(torch.func.grad(lambda x: model(x).sum()))(torch.ones(3, 2))

    assert torch.equal(gradients, model.weight.expand(3, 2))


@pytest.mark.parametrize("sampled", [0, 1])
@pytest.mark.parametrize(
    ("make", "query"),
    [
        (DumpLayers, "SELECT module FROM tensors WHERE module <> '<root>'"),
        (VerifyOps, "SELECT module FROM op_verification WHERE module IS NOT NULL"),
        (LogStatistics, "SELECT DISTINCT layer FROM tensor_stats WHERE tensor = 'output' AND layer <> '<root>'"),
    ],
)
def test_a_compiled_model_is_eager_on_the_sampled_step_alone(make, query, sampled, out, load):
    def backend(graph, _):
        return lambda *inputs: compiled_steps.append(step) or graph(*inputs)

    torch.compiler.reset()
    compiled_steps = []
    model = torch.compile(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()), backend=backend, fullgraph=True)
    with make(out, Schedule(sampled, sampled + 1), model) as tool:
        for step in range(3):
            with tool.step(step):
                model(torch.ones(1, 2))

    assert compiled_steps == [1 - sampled, 2]
    assert sorted(rows(load(out), query)) == [("0",), ("1",)]


def test_a_profile_says_that_compiled_code_has_no_module_ranges(out):
    torch.compiler.reset()
    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    compiled = torch.compile(model, backend="eager")
    with pytest.warns(CaptureWarning, match="no module ranges"), optrace(out, Schedule(), model) as tool, tool.step():
        compiled(torch.ones(2))
