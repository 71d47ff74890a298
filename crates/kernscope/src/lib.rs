//! Write a GPU tool once, for CUDA, ROCm and OpenCL.
