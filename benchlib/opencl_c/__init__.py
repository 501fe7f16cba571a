"""The one reader of OpenCL C: tokens, the preprocessor, a syntax tree, and what kernels may do."""
