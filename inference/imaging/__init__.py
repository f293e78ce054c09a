"""Image decoding, resizing, cropping and quality scores, on the CPU and the GPU."""
