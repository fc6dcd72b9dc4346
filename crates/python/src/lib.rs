//! `coppicedb._native`: the part of the Python package that needs Rust. Its types are in `_native.pyi`.
//!
//! Invariant: every wait lets go of the GIL and looks for signals, and no thread of ours ever takes the GIL.

#[cfg(target_os = "linux")]
mod allocator;
mod clone;
mod engines;
mod error;
mod rows;
mod session;
mod stream;
mod values;
mod waiting;
mod worker;
mod write;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::process::ExitCode;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::clone::clone;
    #[pymodule_export]
    use crate::engines::create;
    #[pymodule_export]
    use crate::rows::{Reader, Rows};
    #[pymodule_export]
    use crate::session::{Reply, Session};
    #[pymodule_export]
    use crate::stream::Collected;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| u8::from(coppice::run(arguments) != ExitCode::SUCCESS))
    }
}
