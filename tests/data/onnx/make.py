"""Write the recorded fixtures here with the real onnx package (1.24.0): `python make.py`."""

from pathlib import Path

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

HERE = Path(__file__).parent

for code in [*range(1, 8), *range(9, 21)]:
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(code))
    values = np.array([[0, 1, 2], [3, 4, 96] if dtype.kind in "ub" else [-3, 4, -96]]).astype(dtype)
    typed = helper.make_tensor(f"typed/{dtype.name}", code, values.shape, values.flatten())
    onnx.save_tensor(typed, HERE / f"typed_{dtype.name}.pb")
    onnx.save_tensor(numpy_helper.from_array(values, f"raw/{dtype.name}"), HERE / f"raw_{dtype.name}.pb")

external = numpy_helper.from_array(np.array([1.5, -2], np.float32), "external")
(HERE / "external.bin").write_bytes(bytes(4) + external.raw_data)
external_data_helper.set_external_data(external, "external.bin", offset=4, length=8)
external.ClearField("raw_data")
onnx.save_tensor(external, HERE / "external.pb")

x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
onnx.save(
    helper.make_model(helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "g", [x], [y])), HERE / "model.onnx"
)
