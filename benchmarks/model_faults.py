"""Faults to plant in a pretrained model. Each picks its place and its size at random, and is undone afterwards."""

from contextlib import ExitStack, contextmanager

import torch
import torch.nn.functional as F

from pretrained import matrix_products, weight_matrix


class NoPlaceError(Exception):
    """The model has no module that this fault could be in."""


@contextmanager
def planted(fault, target, reference, chance):
    """Plant a fault in `target`. `reference` is the same model in float32, whose modules are easier to tell apart."""
    with ExitStack() as undo:
        FAULTS[fault](_Planter(target, reference, chance, undo))
        yield


class _Planter:
    def __init__(self, target, reference, chance, undo):
        self.target, self.reference, self.chance, self.undo = target, reference, chance, undo

    def pick(self, fits):
        """A module of the reference that fits, and the target's."""
        names = [name for name, module in self.reference.named_modules() if "pooler" not in name and fits(module)]
        if not names:
            raise NoPlaceError
        name = self.chance.choice(names)
        return self.reference.get_submodule(name), self.target.get_submodule(name)

    def product(self, fits=lambda _: True):
        products = set(matrix_products(self.reference).values())
        return self.pick(lambda module: module in products and fits(module))

    def change_output(self, module, change):
        def hook(_, arguments, output):
            first = output[0] if isinstance(output, tuple) else output
            changed = change(arguments[0], first).to(first.dtype)
            return (changed, *output[1:]) if isinstance(output, tuple) else changed

        self.undo.enter_context(module.register_forward_hook(hook, prepend=True))

    def set(self, module, name, value):
        self.undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, value)


def _kind(module):
    return type(module).__name__


def _by_channel(values, output):
    return values[:, None, None] if output.dim() == 4 else values


def _wrong_epsilon(planter):
    _, module = planter.pick(lambda module: hasattr(module, "eps") or hasattr(module, "variance_epsilon"))
    planter.set(
        module, "eps" if hasattr(module, "eps") else "variance_epsilon", planter.chance.choice([1e-3, 1e-2, 0.1])
    )


def _another_gelu(planter):
    _, module = planter.pick(lambda module: any(name in _kind(module) for name in ("GELU", "SiLU", "ReLU")))
    others = [F.gelu, lambda x: F.gelu(x, approximate="tanh"), lambda x: x * torch.sigmoid(1.702 * x), F.relu, F.silu]
    other = planter.chance.choice(others)
    planter.change_output(module, lambda x, _: other(x))


def _transposed_weight(planter):
    own, module = planter.product(lambda module: len(set(weight_matrix(module).shape)) == 1)
    error = weight_matrix(own).T - weight_matrix(own)
    product, weight = (F.conv2d, error[..., None, None]) if own.weight.dim() == 4 else (F.linear, error)
    planter.change_output(module, lambda x, y: y + product(x.float(), weight))


def _dropped_bias(planter):
    # Softmax cancels a key's bias, so dropping that one changes nothing after it.
    keys = ("k_proj", "k_lin", "key")
    products = {module for name, module in matrix_products(planter.reference).items() if not name.endswith(keys)}
    own, module = planter.pick(lambda m: (m in products or "BatchNorm" in _kind(m)) and m.bias is not None)
    planter.change_output(module, lambda _, y: y - _by_channel(own.bias.data, y))


def _one_channel_scaled(planter):
    own, module = planter.product()
    scales = torch.ones(len(weight_matrix(own)))
    scales[planter.chance.randrange(len(scales))] = planter.chance.choice([2, 4, 16])
    planter.change_output(module, lambda _, y: y * _by_channel(scales, y))


def _clipped_range(planter):
    _, module = planter.product()
    share = planter.chance.choice([0.25, 0.5])
    planter.change_output(module, lambda _, y: y.clamp(-share * y.abs().max(), share * y.abs().max()))


def _missing_residual(planter):
    _, block = planter.pick(lambda m: _kind(m).endswith(("Block", "Layer")) and "Conv" not in _kind(m) and m._modules)
    planter.change_output(block, lambda x, y: y - x if x.shape == y.shape else y)


def _wrong_rope_base(planter):
    _, module = planter.pick(lambda module: hasattr(module, "inv_freq"))
    planter.set(module, "inv_freq", module.inv_freq ** planter.chance.choice([0.8, 1.1]))


def _mask_off_by_one(planter):
    _, module = planter.pick(lambda module: getattr(module, "is_causal", False))

    def hook(_, arguments, keywords):
        states = arguments[0] if arguments else keywords["hidden_states"]
        if states.shape[1] == 1:  # A decode step has nothing after it to see.
            return None
        mask = torch.full((states.shape[1],) * 2, -1e4, dtype=states.dtype).triu(2)
        return arguments, keywords | {"attention_mask": mask[None, None]}

    planter.undo.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))


FAULTS = {
    "wrong epsilon": _wrong_epsilon,
    "another GELU": _another_gelu,
    "transposed weight": _transposed_weight,
    "dropped bias": _dropped_bias,
    "one channel scaled": _one_channel_scaled,
    "clipped range": _clipped_range,
    "missing residual": _missing_residual,
    "wrong RoPE base": _wrong_rope_base,
    "mask off by one": _mask_off_by_one,
}
