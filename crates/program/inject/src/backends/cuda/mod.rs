//! The CUDA back end. It is on CUPTI, but for the `watch` level, which has its own module.
//!
//! All of its state is one [`Cuda`](backend::Cuda), behind the static in `entry`.
//!
//! ```text
//! the program's threads                         CUPTI's thread, and ours
//!
//! calls, events --> WorkSource (Activity) --> queue --> decoder <-- buffers of device records
//!   |
//!   +--> session: puts CUPTI in and takes it out, as `life_cycle` allows
//! ```
//!
//! Device times come through [`WorkSource`](work::WorkSource), which is all that `calls` knows of
//! them.

mod apis;
mod arguments;
mod backend;
mod calls;
mod counted_graphs;
mod counters;
mod cubin;
mod devices;
mod driver;
mod driver_use;
mod entry;
mod events;
mod graph_nodes;
mod graphs;
mod handles;
mod layout;
mod library;
mod life_cycle;
mod modules;
mod nccl;
mod nccl_plugin;
mod nvtx;
mod other_profilers;
mod overhead;
mod pc_sampling;
mod proton;
mod roles;
mod session;
mod subscription;
mod symbols;
mod watch;
mod work;

pub(crate) use apis::APIS;
pub(crate) use entry::{attach_if_running, report_if_kept_out};
