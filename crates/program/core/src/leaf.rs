//! The shortest way to record a call, for those that a program makes most often.

use kernscope_format::{Attrs, Call, CallClass, flags, now_ns};

use crate::api::{Interest, Op};
use crate::calls::{Details, new_call};
use crate::require;
use crate::thread::ThisThread;

/// A call that gets no stack, and within which nothing is traced. It costs less than an
/// [`Entered`](crate::calls::Entered), since its caller keeps the record.
pub struct Leaf {
    call: Call,
    thread: ThisThread,
}

impl Leaf {
    /// Begins a call at `start_ns`, if the recorder alone wants it.
    #[inline(always)]
    pub fn enter(op: &'static Op, details: Details, start_ns: u64) -> Option<Self> {
        require!(op.interest() == Interest::RECORDED);
        let thread = ThisThread::get();

        let call = thread.with_unless_quiet(
            #[inline(always)]
            |state| {
                let call = Call {
                    start_ns,
                    ..new_call(state, op, details)
                };

                // Any call that submits, waits or allocates may block.
                if op.class != CallClass::OTHER {
                    let flags = call.flags | flags::OPEN;
                    (state.output).write_open(&Call { flags, ..call }, Attrs::NONE);
                }
                call
            },
        )?;
        Some(Self { call, thread })
    }

    /// See [`Call::correlation_id`].
    #[inline(always)]
    pub fn correlation_id(&self) -> u64 {
        self.call.correlation_id
    }

    /// Ends the call, and gives its record. `result` is its status, where zero is success.
    #[inline(always)]
    pub fn exit(self, result: i32) -> Call {
        let call = Call {
            end_ns: now_ns(),
            result,
            launches: if result == 0 { self.call.launches } else { 0 },
            ..self.call
        };

        self.thread.with(
            #[inline(always)]
            |state| state.output.write(&call, Attrs::NONE),
        );
        call
    }
}
