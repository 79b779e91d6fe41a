//! `sigla._native`, on which the Python classes in `python/sigla` stand.
//!
//! Two rules keep the interpreter safe. Whatever may take long runs without the GIL, and is
//! watched for Ctrl-C. And no thread that holds the GIL waits for one that may need it.

mod connection;
mod duration;
mod error;
mod fork;
mod frame;
mod from_python;
mod lookup;
mod rows;
mod to_python;
mod watch;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<connection::Connection>()?;
    module.add_class::<rows::Rows>()?;
    module.add_function(wrap_pyfunction!(fork::after_fork, module)?)
}
