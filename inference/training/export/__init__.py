"""Conversion of Keras models to ONNX, and quantisation."""
