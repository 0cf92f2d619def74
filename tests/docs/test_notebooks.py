"""Each notebook runs from top to bottom, draws its charts, and finds what is planted in sample_traces/."""

import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

CONCLUSIONS = {
    # It was made to grow from step 63, and is sampled every 10 steps.
    "1_tour": ["The weight of decoder.layers.2.layernorm_mlp.fc1 went wrong first", "between steps 60 and 70"],
    # A quarter of 6 layers of 45 + 420 + 260 + 70 us is 1.19 ms.
    "2_slow_step": ["Rank 2 is the straggler. It computes 1.2 ms longer", "injected_sleep_30ms", "would save"],
    "3_broken_layer": ["The fault enters at h.3.mlp.c_fc, with high confidence"],
    # 33,000 and 33,000 + 21,000 of the 95,800 cycles in a tile of every op.
    "4_npu_and_quantisation": [
        "block1_conv takes 34% of the work, and all Conv2d ops take 56%",
        "ms in int8",
        "Keep 9 of 36",
    ],
    # Each step keeps 1,024 x 256 floats, and the seventh night is the first to sort.
    "5_memory_and_trend": ["aten::addmm keeps 1,048,576 bytes in each step", "night07 is slower because of aten::sort"],
}


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Run a notebook in a scratch checkout, under this interpreter whatever kernels the user has installed."""
    kernel = tmp_path / "kernels" / "under_test"
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "test", "language": "python"}))
    for variable in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    for folder in ("sample_traces", "sample_nights"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    (tmp_path / "notebooks").mkdir()

    def run(path):
        client = NotebookClient(nbformat.read(path, nbformat.NO_CONVERT), kernel_name="under_test", timeout=300)
        return client.execute(cwd=tmp_path / "notebooks").cells

    return run


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_draws_its_charts_and_reaches_its_conclusion(path, execute):
    cells = execute(path)

    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    values = [output.get("data", {}) for output in outputs]
    text = "\n".join([each.get("text", "") for each in outputs] + [each.get("text/html", "") for each in values])
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert f"Lake {path.stem[2:]}" in text
    for conclusion in CONCLUSIONS[path.stem]:
        assert conclusion in text

    charts = [value for value in values if "image/png" in value and any("vegalite" in kind for kind in value)]
    assert len(charts) == sum(cell.source.count("lake.chart(") for cell in cells if cell.cell_type == "code") > 0

    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    figure = re.compile(r"(?<![\w.])\d+\.\d+")
    assert set(figure.findall(prose)) <= set(figure.findall(text))


def test_the_notebooks_are_valid_and_stored_without_outputs():
    assert [path.stem for path in NOTEBOOKS] == list(CONCLUSIONS)
    for path in NOTEBOOKS:
        # Read as plain JSON, since nbformat would mend missing and repeated ids.
        notebook = json.loads(path.read_text(encoding="utf-8"))
        assert len({cell["id"] for cell in notebook["cells"]}) == len(notebook["cells"])
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook["cells"])
        nbformat.validate(notebook)
