//! The operators and ranges that one thread has begun.

use std::cell::RefCell;

use kernscope_core::markers::{self, Text};
use kernscope_core::{rarely, require};
use kernscope_format::{Attrs, AttrsBuf, MarkerKind};

use super::api::Function;
use super::inputs::InputTexts;
use super::modules::ModulePaths;
use super::names::OperatorNames;
use super::state::{SCOPE, Torch};
use crate::context::python;

#[derive(Default)]
pub(super) struct Thread {
    open: Vec<Open>,
    modules: ModulePaths,
    names: OperatorNames,
    inputs: InputTexts,
    attrs: AttrsBuf,
}

/// An operator or a range in progress.
struct Open {
    /// The address of PyTorch's record of it.
    function: usize,
    /// The id of the Python frame that called it. That is zero for a range.
    caller: usize,
    /// Whether a marker for its modules lies around its own.
    has_module_marker: bool,
}

/// Calls `action` with this thread's state, unless the thread is ending or is already using it.
#[inline(always)]
pub(super) fn with(action: impl FnOnce(&mut Thread)) -> Option<()> {
    thread_local! {
        static THREAD: RefCell<Thread> = RefCell::default();
    }
    require!(let Ok(thread) = THREAD.try_with(std::ptr::from_ref));

    // SAFETY: this thread destroys its state only between two callbacks. The action runs outside
    // `try_with`, which the compiler would otherwise keep as a function of its own.
    require!(let Ok(mut thread) = unsafe { &*thread }.try_borrow_mut());
    action(&mut thread);
    Some(())
}

impl Open {
    #[inline]
    fn new(function: &Function) -> Self {
        Self {
            function: function.address(),
            caller: 0,
            has_module_marker: false,
        }
    }

    #[inline]
    fn markers(&self) -> usize {
        1 + usize::from(self.has_module_marker)
    }
}

impl Thread {
    pub(super) fn start_range(&mut self, torch: &Torch, function: &Function) {
        let name = Text::Bytes(torch.api.name(function).text().to_bytes());
        markers::push_uncounted(SCOPE, MarkerKind::RANGE, name, Attrs::NONE);
        self.open.push(Open::new(function));
    }

    #[inline(always)]
    pub(super) fn start_operator(&mut self, torch: &Torch, function: &Function) {
        let mut open = Open::new(function);
        self.start_modules(&mut open);

        self.attrs.clear();
        if torch.wanted.shapes.is_on()
            && let Some(offsets) = torch.offsets.get()
        {
            rarely();
            // SAFETY: this runs in a start callback, which asks for inputs when shapes are wanted.
            let inputs = unsafe { offsets.inputs(function) };
            self.inputs.describe(inputs, &mut self.attrs);
        }

        let text = self.names.text(torch.api.name(function));
        markers::push_uncounted(SCOPE, MarkerKind::OPERATOR, text, self.attrs.view());
        self.open.push(open);
    }

    #[inline(always)]
    pub(super) fn end(&mut self, function: &Function) {
        // Generators may end ranges out of order.
        let is_ending = |open: &Open| open.function == function.address();
        let Some(index) = self.open.iter().rposition(is_ending) else {
            return;
        };
        let inner = &self.open[index + 1..];
        let inner_markers = inner.iter().map(Open::markers).sum();
        markers::pop_several(SCOPE, inner_markers, self.open[index].markers());

        if inner.is_empty() {
            self.open.pop();
        } else {
            rarely();
            self.open.remove(index);
        }
    }

    /// Begins a marker that names the modules around an operator that Python has called. Hooks on
    /// modules would be slower, and would change what `torch.compile` makes of them.
    #[inline(always)]
    fn start_modules(&mut self, open: &mut Open) {
        python::with_frames(
            #[inline(always)]
            |frames| {
                open.caller = frames.clone().next().map_or(0, python::Frame::id);
                let is_from_same_frame = |outer: &Open| outer.caller == open.caller;
                if self.open.last().is_some_and(is_from_same_frame) {
                    return;
                }

                if let Some(path) = self.modules.path(frames) {
                    markers::push_uncounted(SCOPE, MarkerKind::FRAME, path, Attrs::NONE);
                    open.has_module_marker = true;
                }
            },
        );
    }
}
