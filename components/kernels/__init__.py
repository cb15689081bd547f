"""Building blocks for vectorised numba kernels."""
