//! OpenCL, as a layer of the ICD loader.
