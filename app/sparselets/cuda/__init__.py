"""The CUDA engine: PyCUDA host code for the kernels in gpu/."""
