//! The environment that makes each vendor's runtime load our library.

use std::ffi::OsString;
use std::path::Path;

use kernscope_format::environment;

use super::Variables;

/// The variables to set in a program that is to record into `spool`.
pub fn environment(library: &Path, spool: &Path) -> Variables {
    let mut variables =
        vec![(environment::SPOOL, spool.into()), (environment::LIBRARY, library.into())];
    let is_foreign =
        |path: &&str| !path.is_empty() && Path::new(path).file_name() != library.file_name();
    for name in environment::SINGLE_HOOKS {
        match std::env::var(name).ok().as_deref().filter(is_foreign) {
            Some(other) => crate::say(format_args!(
                "warning: another profiler is attached: {name} names {other}. What comes through it \
                 is not recorded; unset it to record that."
            )),
            None => variables.push((name, library.into())),
        }
    }
    for (name, separator) in environment::LIST_HOOKS {
        let mut list = OsString::new();
        for other in std::env::var(name).unwrap_or_default().split(separator).filter(is_foreign) {
            list.extend([other.as_ref(), separator.as_ref()] as [&std::ffi::OsStr; 2]);
        }
        list.push(library);
        variables.push((name, list));
    }
    variables
}
