"""Integer kernels for processors with AVX-512 VNNI or AVX2. Importing a module here loads Numba."""
