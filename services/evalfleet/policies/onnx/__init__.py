"""ONNX models. Only `policy` loads without the `onnx` extra."""
