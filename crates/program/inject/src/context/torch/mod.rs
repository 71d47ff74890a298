//! PyTorch's operators, modules, ranges and tensor memory.

mod api;
mod callbacks;
mod inputs;
mod modules;
mod names;
mod offsets;
mod probe;
mod setup;
mod state;
mod tensors;
mod thread;
mod version;

pub(super) use setup::configure;
