"""Keras architectures, backbones and custom layers."""
