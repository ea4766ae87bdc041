"""Hand-written CUDA kernels, one stage a file."""
