//! Records a call of the program's.
//!
//! Each `unsafe` function here must be given the arguments of such a call while it is in progress.

use kernscope_core::calls::{self, Details, Entered};
use kernscope_core::guard;
use kernscope_core::work::Origin;
use kernscope_format::Call;

use super::dispatch::{Function, Outcome};
use super::table::API;

/// The arguments as the core reads them.
#[repr(C)]
struct Arguments<F> {
    given: F,
    returned: usize,
}

/// A call of the program's that is in progress.
pub(super) struct Traced<F> {
    arguments: Arguments<F>,
    entered: Option<Entered>,
}

impl<F: Function> Traced<F> {
    /// Whether anyone wants calls of this function.
    #[inline]
    pub fn is_wanted() -> bool {
        API.op(F::ID as u32).is_some_and(|op| op.is_wanted())
    }

    #[inline]
    pub unsafe fn enter(given: F, details: Details) -> Self {
        let arguments = Arguments { given, returned: 0 };
        let address = (&raw const arguments).cast();

        // SAFETY: the struct and the operation's parameters are made from the same line.
        let entered = unsafe { enter_any(F::ID as u32, address, details) };
        Self { arguments, entered }
    }

    /// The origin of what the call causes, if it is traced.
    #[inline]
    pub fn origin(&self) -> Option<Origin> {
        self.entered.as_ref().map(Entered::origin)
    }

    /// Ends the call, and gives the time of that if it was traced.
    #[inline]
    pub fn exit(self, outcome: Outcome) -> Option<u64> {
        self.exit_with(outcome, |_| {}).map(|call| call.end_ns)
    }

    /// Ends the call after `amend` has added to its record, and gives that if it was traced.
    #[inline]
    pub fn exit_with(mut self, outcome: Outcome, amend: impl Fn(&mut Call)) -> Option<Call> {
        let entered = self.entered?;
        self.arguments.returned = outcome.value;
        let address = (&raw const self.arguments).cast();

        // SAFETY: the struct is that of `enter`, and the call has not returned to the program.
        unsafe { exit_any(entered, address, outcome.status, &amend) }
    }
}

/// All functions share this and [`exit_any`], which keeps the library small.
#[inline(never)]
unsafe fn enter_any(id: u32, arguments: *const u8, details: Details) -> Option<Entered> {
    // SAFETY: the arguments are those of the function with this id.
    guard(|| unsafe { calls::enter(API.op(id)?, arguments, details) })?
}

#[inline(never)]
unsafe fn exit_any(
    entered: Entered,
    arguments: *const u8,
    status: i32,
    amend: &dyn Fn(&mut Call),
) -> Option<Call> {
    let mut record = None;
    let finish = |call: &mut Call| {
        amend(call);
        record = Some(*call);
    };

    // SAFETY: the arguments are those of the call that was entered.
    guard(|| unsafe { entered.exit_with(arguments, status, finish) });
    record
}

/// Traces `run` as the call that the program made with `given`.
#[inline]
pub(super) unsafe fn traced<F: Function>(
    given: F,
    details: Details,
    run: impl FnOnce(&Traced<F>) -> Outcome,
) -> Outcome {
    // SAFETY: the call is in progress.
    let call = unsafe { Traced::enter(given, details) };
    let outcome = run(&call);
    call.exit(outcome);
    outcome
}

/// Traces a call, and does nothing else.
#[inline]
pub(super) unsafe fn plain<F: Function>(given: F) -> Outcome {
    // SAFETY: the call is in progress, and is passed on unchanged.
    unsafe { traced(given, Details::default(), |_| given.forward()) }
}

/// Traces a call. If it succeeds, `then` runs inside it, with what it returned.
#[inline]
pub(super) unsafe fn on_success<F: Function>(
    given: F,
    then: impl FnOnce(&Traced<F>, usize),
) -> Outcome {
    // SAFETY: the call is in progress, and is passed on unchanged.
    unsafe {
        traced(given, Details::default(), |call| {
            let outcome = given.forward();
            if outcome.is_ok() {
                guard(|| then(call, outcome.value));
            }
            outcome
        })
    }
}

/// Traces a call, and runs `first` inside it before it is passed on.
#[inline]
pub(super) unsafe fn on_entry<F: Function>(given: F, first: impl FnOnce(&Traced<F>)) -> Outcome {
    // SAFETY: the call is in progress, and is passed on unchanged.
    unsafe {
        traced(given, Details::default(), |call| {
            guard(|| first(call));
            given.forward()
        })
    }
}
