//! Writes Kernscope traces in other tools' formats.
