//! Integers as `i64` lanes: to and from offset codes, and arithmetic.
//!
//! Arithmetic wraps. A caller that knows its operands' bounds has proved that it never does, and
//! so pays for no check on each row.
//!
//! ```
//! use sigla_kernels::Isa;
//! use sigla_kernels::numbers::{narrow, widen};
//!
//! // Years as offsets from 1992, and back.
//! let (isa, mut years) = (Isa::detect(), Vec::new());
//! let codes = narrow(isa, &[1998, 1992, 1995], 1992, 7)?;
//! assert!(codes.codes().iter().eq([6, 0, 3]));
//! widen(isa, codes.codes(), 1992, &mut years);
//! assert_eq!(years, [1998, 1992, 1995]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

mod arithmetic;
pub mod division;
mod float_rank;
mod offset_codes;
mod reduce;

pub use arithmetic::{Operator, blend, combined};
use bytemuck::Pod;
pub use float_rank::{float_of_rank, float_rank};
pub use offset_codes::{narrow, offsets, rebased, widen, widen_in};
pub use reduce::{min_max, min_max_where, total};

use crate::Result;
use crate::error::same_length;
use crate::lanes::Blocks;

/// The second operand of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    /// A value for each row.
    Column(&'a [T]),
    /// One value for all rows.
    Constant(T),
}

impl<'a, T: Pod> Operand<'a, T> {
    /// Its value for each of `rows` rows.
    pub(crate) fn blocks(self, rows: usize) -> Result<Blocks<'a, T>> {
        match self {
            Self::Column(values) => same_length(values.len(), rows).map(|()| Blocks::new(values)),
            Self::Constant(value) => Ok(Blocks::repeat(value)),
        }
    }
}
