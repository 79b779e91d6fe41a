//! The part of a query's context that tests keep, since some are compiled while it runs.

use sigla_kernels::Isa;

use crate::exec::Context;
use crate::kernel::Forced;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub isa: Isa,
    pub batch_rows: usize,
    pub forced: Forced,
}

impl From<Context<'_>> for Settings {
    fn from(context: Context<'_>) -> Self {
        Self { isa: context.isa, batch_rows: context.batch_rows, forced: context.leash.forced() }
    }
}
