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


class Calling(torch.nn.Module):
    def __init__(self, function, inner=None):
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, x):
        return self.function(self.inner, x)


def encoder():
    return torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)


def attend(x, keys, mask):
    return scaled_dot_product_attention(x, keys, keys, mask)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("function", "inner"),
    [
        (lambda inner, x: inner(x[0], src_key_padding_mask=torch.arange(3).expand(4, 3) > 1), encoder),
        (lambda inner, x: inner(x), lambda: torch.jit.script(torch.nn.Linear(8, 8))),
        (lambda _, x: attend(x, x[:, :, :0], torch.zeros(3, 0)), tuple),
        (lambda _, x: torch.vmap(lambda mask: attend(x, x, mask))(torch.zeros(2, 3, 3)), tuple),
        (lambda _, x: tap("both", (x, None))[0], tuple),
    ],
    ids=["padded encoder", "scripted", "no keys", "mapped mask", "tapped tuple"],
)
def test_a_model_returns_what_it_does_unobserved(tmp_path, function, inner):
    model = Calling(function, inner()).eval()
    tools = [DumpLayers(tmp_path / name, Schedule(), model) for name in "ab"]

    with torch.no_grad():
        expected = model(QUERY / 96)
        with tools[0], tools[1], tools[0].step(), tools[1].step():
            found = model(QUERY / 96)

    torch.testing.assert_close(found, expected)
    assert not torch.overrides._get_current_function_mode_stack()
