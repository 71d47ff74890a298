//! Records the driver's most frequent questions through wrappers, at the `api` level.
//!
//! A question is a call that changes nothing, and only asks for something such as the current device
//! or a kernel's name. Nearly half of a framework's calls are questions. CUPTI takes several times
//! as long to report one as the driver takes to answer it.

use kernscope_core::api::Op;
use kernscope_core::calls::Details;
use kernscope_core::sync::OnceLock;
use kernscope_core::{Leaf, guard};
use kernscope_format::now_ns;

use super::shapes::Shape;
use super::table::{Arguments, Table, Wrapper};
use crate::backends::cuda::calls::{is_unreported, unreported};
use crate::backends::cuda::driver::ERROR_UNKNOWN;

/// CUPTI itself must call none of these, or its calls would pass for the program's.
const QUESTIONS: [&str; 6] = [
    "cuCtxGetDevice",
    "cuCtxGetDevice_v2",
    "cuDevicePrimaryCtxGetState",
    "cuKernelGetAttribute",
    "cuKernelGetName",
    "cuStreamIsCapturing",
];

pub(in crate::backends::cuda) struct Questions {
    wrappers: &'static [Wrapper],
    /// This is set once, to nothing if the driver cannot be wrapped.
    table: OnceLock<Option<Table>>,
}

impl Questions {
    pub(in crate::backends::cuda) const fn new(wrappers: &'static [Wrapper]) -> Self {
        Self {
            wrappers,
            table: OnceLock::new(),
        }
    }

    /// Wraps the function if it is such a question, and returns whether it is wrapped.
    pub(in crate::backends::cuda) fn wrap(&self, op: &Op) -> bool {
        let is_question = |op: &Op| QUESTIONS.contains(&op.name);
        if !is_question(op) {
            return false;
        }

        let shape = |op: &Op| is_question(op).then_some(Shape::PLAIN);
        let find = || Table::find(self.wrappers, shape).ok();
        let Some(table) = self.table.get_or_init(find) else {
            return false;
        };

        table.install();
        true
    }

    /// The program calls the function whose wrapper has this index.
    ///
    /// # Safety
    /// The arguments must be those that the wrapper was given.
    #[inline]
    pub(in crate::backends::cuda) unsafe fn on_call(
        &self,
        index: usize,
        arguments: &Arguments,
        is_traced: bool,
    ) -> i32 {
        // A wrapper is in no slot before the table is known.
        let Some(wrapped) = self
            .table
            .get()
            .and_then(|table| table.as_ref()?.get(index))
        else {
            return ERROR_UNKNOWN;
        };
        // SAFETY: these are the arguments that the function's wrapper was given.
        let run = || unsafe { wrapped.run(arguments) };

        if !is_traced || is_unreported() {
            return run();
        }

        let enter = || Leaf::enter(wrapped.op, Details::default(), now_ns());
        let Some(leaf) = guard(enter).flatten() else {
            return run();
        };

        // CUPTI reports the call too if it has ever been asked to.
        let status = unreported(run);
        guard(|| leaf.exit(status));
        status
    }
}
