//! A column's values in some rows that are spread over a table.

use itertools::Itertools;
use sigla_kernels::{Codes, Isa};
use sigla_planner::{Sample, types};

use crate::Result;
use crate::vector::{Selection, Vector};

/// The rows depend only on the parts' lengths, so all columns of a table get the same ones.
pub(super) fn of(parts: &[&Vector], isa: Isa) -> Result<Sample> {
    let rows: usize = parts.iter().map(|part| part.len()).sum();
    let size = rows.min(Sample::ROWS);
    // One row of each stretch, and not the same one, since data often repeats with a period.
    let row_of = |at: usize| {
        let (start, end) = (at * rows / size, (at + 1) * rows / size);
        start + (at.wrapping_mul(0x9e37_79b9) >> 7) % (end - start)
    };
    let (mut wanted, mut start, mut arrays) = ((0..size).map(row_of).peekable(), 0, Vec::new());
    for part in parts {
        let own = wanted.peeking_take_while(|row| *row < start + part.len());
        let own = own.map(|row| (row - start) as u32).collect_vec();
        let picked =
            Selection::List(Codes::new(isa, &own[..], part.len())?).of(isa.into(), part)?;
        arrays.push(picked.to_array(isa.into())?);
        start += part.len();
    }
    let values = types::concat(&arrays)?;
    Ok(Sample::new(values)?)
}
