"""ONNX files as graphs. Nothing outside this folder imports the `onnx` package."""
