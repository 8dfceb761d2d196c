"""Integer kernels for processors with AVX-512 VNNI. Importing a module here loads Numba."""
