//! Operators, stacks and tensor memory: what a framework and the stack say of a call.

mod autograd;
mod frames;
mod headers;
mod native;
mod python;
mod quota;
mod raw;
mod stacks;
#[cfg(target_arch = "x86_64")]
mod torch;

use kernscope_core::recorder;
pub(crate) use stacks::launches_get_stacks;

/// Follows the options of the recording that is on, or lets go if there is none.
pub(crate) fn configure() {
    let options = recorder::is_attached().then(kernscope_core::options);
    stacks::configure(options);
    #[cfg(target_arch = "x86_64")]
    torch::configure(options);
}
