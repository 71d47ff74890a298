//! CUDA, through CUPTI.
