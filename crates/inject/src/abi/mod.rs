//! The SDK's C ABI.
