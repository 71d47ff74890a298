//! The entry point that the dynamic loader calls, and the list of back ends.

use kernscope_core::api::Api;

use crate::entry::{self, Parts};
use crate::{backends, context};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// It touches nothing of the program's, since a library that is loaded may never be used.
extern "C" fn on_load() {
    // This library has its own copy of the standard library, so the hook is ours alone. The default
    // one would print on the program's standard error.
    if !cfg!(test) {
        std::panic::set_hook(Box::new(|_| {}));
    }

    entry::provide(Parts {
        apis,
        configure_context: context::configure,
        follow_mpi: backends::mpi::register,
        report_if_kept_out: backends::cuda::report_if_kept_out,
    });
}

fn apis() -> Vec<&'static Api> {
    let mut apis = Vec::new();
    apis.extend(backends::cuda::APIS);
    apis.extend(backends::mpi::APIS);
    apis.extend(backends::opencl::APIS);
    #[cfg(target_arch = "x86_64")]
    apis.extend(backends::rocm::APIS);
    apis
}
