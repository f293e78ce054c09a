"""Train the networks with Keras, and export them to ONNX. Needs the `train` extra."""
