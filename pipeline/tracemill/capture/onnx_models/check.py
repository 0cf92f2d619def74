"""Apply a plan to an ONNX model, measure the result, and write it."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tracemill import owned
from tracemill.capture.onnx_models import Batch, require_runtime
from tracemill.capture.output_error import Measurement, Noise
from tracemill.errors import TracemillError, UsageError

# Protobuf's limit.
_MOST_BYTES = 2**31 - 1


class OnnxCheck:
    """For `Lake.plan(check=)`. It puts layers of `reference`, the float model, back into the quantised `model`.

    `inputs` is as for `dump`. The plan's model is written to `output`, if that is given. It must not exist yet.
    """

    def __init__(
        self,
        reference: str | os.PathLike[str],
        model: str | os.PathLike[str],
        inputs: Batch | Sequence[Batch],
        output: str | os.PathLike[str] | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        require_runtime("Checking a plan")
        from tracemill.capture.onnx_models.folder import require_fitting
        from tracemill.capture.onnx_models.inputs import load_batch
        from tracemill.capture.onnx_models.matching import matched
        from tracemill.capture.onnx_models.model import Model, runtime_errors

        self._output, self._threads, self._content = None if output is None else Path(output), threads, b""
        self._require_free()
        self._model, exact = Model(Path(model)), Model(Path(reference))
        batches = [inputs] if isinstance(inputs, str | os.PathLike | Mapping) else list(inputs)
        require_fitting(self._model, exact, batches)
        self._feeds = [load_batch(batch, self._model) for batch in batches]
        with tempfile.TemporaryDirectory() as scratch, runtime_errors(f"run {reference}"):
            self._graph, _ = matched(self._model, exact, Path(scratch), threads)
            session = exact.session(threads)
            self._exact = [session.run(self._model.outputs, feed) for feed in self._feeds]

    def measure(self, ops: list[str]) -> Measurement:
        """Restore these layers, and run the inputs with ONNX Runtime's optimisations."""
        from tracemill.capture.onnx_models.model import Model, runtime_errors, tensor_bytes
        from tracemill.capture.onnx_models.restoring import restored

        known = {layer.node.name for layer in self._graph.layers if not self._graph.is_foreign(layer)}
        if strays := set(ops) - known:
            raise UsageError(
                f"'{min(strays)}' cannot be restored in {self._model.path}. Name the models that were dumped."
            )
        proto, noise = restored(self._model, self._graph, set(ops)), Noise(self._model.logits)
        if sum(map(tensor_bytes, proto.graph.initializer)) > _MOST_BYTES:
            raise TracemillError("A model of over 2 GB cannot be checked. Plan without the check, and quantise again.")
        self._content = proto.SerializeToString()
        with tempfile.TemporaryDirectory() as scratch, runtime_errors("run the plan's model"):
            (path := Path(scratch, "plan.onnx")).write_bytes(self._content)
            session = Model(path).session(self._threads)
            for feed, exact in zip(self._feeds, self._exact, strict=True):
                noise.add(exact, session.run(self._model.outputs, feed))
        return noise.measurement(len(self._content))

    def finish(self) -> None:
        """Write the model that was measured last."""
        if self._output:
            self._require_free()
            try:
                with owned.scratch_folder(self._output.parent, "draft") as folder:
                    (draft := folder / "plan.onnx").write_bytes(self._content)
                    owned.move(draft, self._output)
            except OSError as error:
                raise TracemillError(f"Cannot write {self._output}: {error.strerror or error}.") from None

    def _require_free(self) -> None:
        if self._output and os.path.lexists(self._output):
            raise UsageError(f"{self._output} exists, and a model is never written over a file. Name another.")
        if self._output and not self._output.parent.is_dir():
            raise UsageError(f"There is no folder {self._output.parent}.")
