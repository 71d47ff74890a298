//! Operators, stacks and tensor memory: what a framework and the stack say of a call.
