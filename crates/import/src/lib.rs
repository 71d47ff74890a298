//! Reads other tools' traces into Kernscope captures.
