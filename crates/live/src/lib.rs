//! Control and status of a running recording.
