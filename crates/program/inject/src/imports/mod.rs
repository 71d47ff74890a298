//! Finds the libraries of the process, and redirects the calls that they make to one another.
//!
//! Such a call goes through a slot that the dynamic loader fills. Storing another address there
//! changes no code, and is one aligned store, so other threads may be making the call meanwhile.

mod elf;
mod libraries;
mod redirect;

pub(crate) use libraries::{file_of, mapped_files, own_path, path_of, symbol_of};
pub(crate) use redirect::{object_count, object_paths, redirect};
