"""ONNX Runtime sessions, device selection and the model registry."""
