"""Pretrained models, cut to a few blocks, with inputs for them and the precisions that people run them in."""

import copy
import random
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, field

import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore")

TEXTS = (
    "The ferry left before dawn, and by the time the fog lifted nobody could say which shore they were facing.",
    "To make the sauce, melt the butter over a low heat, stir in the flour, and add the milk a little at a time.",
    "Prices rose by 3.2 percent in March, the bank said on Tuesday, although wages have barely moved since last year.",
    "She had never played the cello in public, so she asked her brother to sit in the front row that night.",
    "A compiler turns source code into instructions, and a linker then joins the pieces into one program that can run.",
    "When the river floods in spring, farmers move their cattle to the hills and wait for the water to go down again.",
)


@dataclass(frozen=True)
class Model:
    repository: str
    architecture: str
    # Changes to its configuration, which cut it to a few blocks.
    cut: dict = field(default_factory=dict)

    def load(self, variant=False):
        """The variant computes the same with other kernels."""
        is_convolutional = self.architecture == "convolutional"
        options = {} if is_convolutional or not variant else {"attn_implementation": "eager"}
        torch.manual_seed(0)  # For the poolers that a checkpoint lacks.
        model = transformers.AutoModel.from_pretrained(self.repository, dtype=torch.float32, **options, **self.cut)
        model.config.use_cache = False
        if is_convolutional and variant:
            model.to(memory_format=torch.channels_last)
        if "whisper" in self.repository:
            # Two seconds of sound, and not thirty.
            model.config.max_source_positions = 100
            table = model.encoder.embed_positions
            table.weight, table.num_embeddings = torch.nn.Parameter(table.weight[:100].clone()), 100
        return (model.encoder if model.config.is_encoder_decoder else model).eval()

    def inputs(self, seed):
        """Texts are real sentences. Images and sound are random, with the spectrum of natural ones."""
        if self.architecture in ("decoder", "encoder"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)
            return {"input_ids": tokenizer(TEXTS[seed % len(TEXTS)], return_tensors="pt").input_ids}
        generator = torch.Generator().manual_seed(seed)
        if self.architecture == "speech":
            sound = _pink(torch.randn(1, 1, 32_000, generator=generator))[0]
            if "whisper" not in self.repository:
                return {"input_values": sound[:, :8000]}
            extractor = transformers.AutoFeatureExtractor.from_pretrained(self.repository)
            features = extractor(0.1 * sound[0].numpy(), sampling_rate=16_000, return_tensors="pt").input_features
            return {"input_features": features[..., :200]}
        inputs = {"pixel_values": _pink(torch.randn(1, 3, 84, 84, generator=generator))}
        return inputs | ({"interpolate_pos_encoding": True} if "vit-" in self.repository else {})


def _pink(noise):
    rows, columns = torch.meshgrid(*(torch.fft.fftfreq(size) for size in noise.shape[-2:]), indexing="ij")
    shaped = torch.fft.ifft2(torch.fft.fft2(noise) / (rows.hypot(columns) + 0.01)).real
    return shaped / shaped.std()


MODELS = {
    "distilgpt2": Model("distilbert/distilgpt2", "decoder", {"n_layer": 6}),
    "SmolLM2": Model("HuggingFaceTB/SmolLM2-135M-Instruct", "decoder", {"num_hidden_layers": 5}),
    "DistilBERT": Model("distilbert/distilbert-base-uncased", "encoder", {"n_layers": 4}),
    "DINOv2": Model("facebook/dinov2-small", "vision transformer", {"num_hidden_layers": 4}),
    "Whisper tiny": Model("openai/whisper-tiny", "speech"),
    "ResNet-50": Model("microsoft/resnet-50", "convolutional", {"depths": [3, 3, 2, 1]}),
    "GPT-2": Model("openai-community/gpt2", "decoder", {"n_layer": 4}),
    "MiniLM": Model("sentence-transformers/all-MiniLM-L6-v2", "encoder"),
    "T5": Model("google-t5/t5-small", "encoder", {"num_layers": 4, "num_decoder_layers": 1}),
    "ViT": Model("google/vit-base-patch16-224", "vision transformer", {"num_hidden_layers": 4}),
    "wav2vec 2.0": Model("facebook/wav2vec2-base-960h", "speech", {"num_hidden_layers": 3}),
    "RoBERTa": Model("FacebookAI/roberta-base", "encoder", {"num_hidden_layers": 3}),
    "Whisper base": Model("openai/whisper-base", "speech", {"encoder_layers": 4, "decoder_layers": 1}),
    "Pythia": Model("EleutherAI/pythia-70m", "decoder", {"num_hidden_layers": 4}),
    "ResNet-18": Model("microsoft/resnet-18", "convolutional"),
}

PRECISIONS = (
    "float32", "float16", "bfloat16", "autocast", "dynamic int8", "partly int8", "int8 weights", "int4 weights",
)  # fmt: skip


def matrix_products(model):
    kinds = torch.nn.Linear | torch.nn.Conv2d | transformers.pytorch_utils.Conv1D
    return {name: module for name, module in model.named_modules() if isinstance(module, kinds)}


def weight_matrix(module):
    """A view of the weight with one row per output channel."""
    weight = module.weight.data
    return weight.T if isinstance(module, transformers.pytorch_utils.Conv1D) else weight.flatten(1)


def rounded(values, bits, group=None):
    """Symmetric rounding, with one scale per row, or per `group` values of a row."""
    groups = values.reshape(-1, group) if group and values.shape[-1] % group == 0 else values
    scale = groups.abs().amax(-1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    return ((groups / scale).round() * scale).reshape(values.shape)


def in_precision(model, precision):
    """A copy of the model; None for dynamic int8 of one without Linear layers."""
    model = copy.deepcopy(model)
    is_channels_last = not all(weight.is_contiguous() for weight in model.parameters() if weight.dim() == 4)
    if precision in ("float16", "bfloat16"):
        return model.to(getattr(torch, precision))
    if precision.endswith("weights"):
        for module in matrix_products(model).values():
            bits, group = (8, None) if precision == "int8 weights" else (4, 32)
            module.weight.data = module.weight.data.contiguous()
            weight_matrix(module).copy_(rounded(weight_matrix(module), bits, group))
        return model.to(memory_format=torch.channels_last) if is_channels_last else model
    if precision.endswith("int8"):
        for name, module in matrix_products(model).items():
            if isinstance(module, transformers.pytorch_utils.Conv1D):
                linear = torch.nn.Linear(*module.weight.shape)
                linear.weight.data, linear.bias = weight_matrix(module).contiguous(), module.bias
                model.set_submodule(name, linear)
        names = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
        if precision == "partly int8":
            names = random.Random(0).sample(names, len(names) // 3)
        return torch.ao.quantization.quantize_dynamic(model, set(names), inplace=True) if names else None
    return model


def forward(model, inputs, precision="float32"):
    if precision in ("float16", "bfloat16"):
        floats = {key: value for key, value in inputs.items() if torch.is_tensor(value) and value.is_floating_point()}
        inputs = inputs | {key: value.to(getattr(torch, precision)) for key, value in floats.items()}
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16) if precision == "autocast" else nullcontext():
        return model(**inputs).last_hidden_state
