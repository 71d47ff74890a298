//! Statistics, findings and comparisons of Kernscope traces.
