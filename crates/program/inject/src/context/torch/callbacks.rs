//! The functions that PyTorch calls at the start and the end of each operator and range.

use kernscope_core::guard;
use kernscope_core::markers::{self, Text};
use kernscope_format::Attrs;

use super::api::{Context, Function};
use super::probe;
use super::state::{AsyncRange, SCOPE, Torch};
use super::thread;

pub(super) extern "C" fn start_operator<'a>(
    context: &'a mut Context,
    function: &Function,
) -> &'a mut Context {
    guard(|| {
        let Some(torch) = probe::recorded_torch() else {
            return;
        };
        if torch.api.is_async(function) {
            start_async(torch, function);
        } else {
            thread::with(
                #[inline(always)]
                |thread| thread.start_operator(torch, function),
            );
        }
    });
    empty(context)
}

pub(super) extern "C" fn start_range<'a>(
    context: &'a mut Context,
    function: &Function,
) -> &'a mut Context {
    guard(|| {
        let Some(torch) = Torch::get() else {
            return;
        };
        if !torch.api.is_async(function) {
            // A range counts during a pause too, since it may be the one that ends the pause.
            thread::with(|thread| thread.start_range(torch, function));
        } else if probe::recorded_torch().is_some() {
            start_async(torch, function);
        }
    });
    empty(context)
}

pub(super) extern "C" fn end(function: &Function, _context: usize) {
    guard(|| {
        let Some(torch) = Torch::get() else {
            return;
        };
        if torch.api.is_async(function) {
            end_async(torch, function);
        } else {
            thread::with(
                #[inline(always)]
                |thread| thread.end(function),
            );
        }
    });
}

#[inline]
fn empty(context: &mut Context) -> &mut Context {
    context.write(0);
    context
}

#[cold]
fn start_async(torch: &Torch, function: &Function) {
    let name = Text::Bytes(torch.api.name(function).text().to_bytes());
    let range = AsyncRange {
        function: function.address(),
        marker: markers::start(SCOPE, name, Attrs::NONE),
    };
    torch.async_ranges.lock().push(range);
}

#[cold]
fn end_async(torch: &Torch, function: &Function) {
    let is_ending = |range: &mut AsyncRange| range.function == function.address();
    let ended = torch.async_ranges.lock().extract_if(.., is_ending).next();
    if let Some(range) = ended {
        markers::stop(range.marker);
    }
}
