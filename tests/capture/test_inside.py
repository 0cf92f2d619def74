import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import load_file  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention  # noqa: E402

from tracemill.capture import DumpLayers, Schedule, tap  # noqa: E402

QUERY, CACHE = torch.arange(96.0).reshape(1, 4, 3, 8), torch.arange(160.0).reshape(1, 2, 10, 8)


class Attention(torch.nn.Module):
    def forward(self, x):
        is_seen = torch.arange(10) <= torch.arange(3)[:, None] + 2
        return tap("mixed", scaled_dot_product_attention(x, CACHE, -CACHE, is_seen, enable_gqa=True)) + 1


def dumped(folder, **selection):
    model = torch.nn.Sequential(Attention(), torch.nn.ReLU())
    with DumpLayers(folder, Schedule(end_step=1), model, **selection) as tool:
        for _ in range(2):
            with tool.step():
                model(QUERY)
    return {name: values for file in sorted(folder.rglob("*.safetensors")) for name, values in load_file(file).items()}


def test_attentions_inputs_are_saved_as_each_query_head_sees_them(tmp_path):
    tensors = dumped(tmp_path)

    assert list(tensors) == ["0[query]", "0[key]", "0[value]", "0[mixed]", "0", "1", "<root>"]
    assert torch.equal(tensors["0[query]"], QUERY)
    # The mask shows five keys, and two query heads share each key head.
    assert torch.equal(tensors["0[key]"], CACHE[:, [0, 0, 1, 1], :5])
    assert torch.equal(tensors["0[mixed]"] + 1, tensors["0"])


def test_only_a_selected_modules_attention_is_saved(tmp_path):
    assert list(dumped(tmp_path, include="ReLU")) == ["0[mixed]", "1"]
