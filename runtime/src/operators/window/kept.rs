//! The rows that a function reads, without those that a `FILTER` or a NULL takes out.
//!
//! They are moved together, and each frame is narrowed to them. So no index needs a mask.

use sigla_kernels::Mask;

use super::call::Call;
use super::frame::{Frames, Span};
use super::in_steps;
use super::sorted::Sorted;
use crate::Result;
use crate::exec::{Context, Reservation};
use crate::operators::expr::keep_true;
use crate::vector::{Batch, Selection};

/// Where the part's rows lie among those that are kept.
#[derive(Default)]
pub(super) struct Kept {
    /// For each row of the part and for its end, how many before it are kept. Empty if all are.
    before: Vec<u32>,
}

impl Kept {
    /// The call's first `arguments`, in the rows that it reads.
    pub async fn new(
        call: &Call,
        arguments: usize,
        skips_nulls: bool,
        (part, memory): (&Sorted, &mut Reservation),
        job: &Context,
    ) -> Result<(Self, Batch)> {
        let (mut rows, mut mask) = (Batch::default(), Mask::all(part.len()));
        let column = |position| part.column(position, 0..part.len(), job.isa.into());
        rows.fill(part.len(), call.arguments[..arguments].iter().map(|(at, _)| column(*at)))?;
        memory.grow(rows.bytes())?;
        if let Some(filter) = call.filter {
            keep_true(job.isa.into(), &column(filter)?, &mut mask)?;
        }
        if let Some(values) = rows.columns.first().filter(|_| skips_nulls) {
            values.keep_valid(job.isa.into(), &mut mask)?;
        }
        let mut kept = Self::default();
        kept.retain(&mut rows, &mask, memory, job).await?;
        Ok((kept, rows))
    }

    /// Keeps only those of the kept `rows` that `mask` has.
    pub async fn retain(
        &mut self,
        rows: &mut Batch,
        mask: &Mask,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<()> {
        if mask.count(job.isa) == rows.rows {
            return Ok(());
        }
        memory.grow(rows.rows * size_of::<u32>())?;
        let (mut before, mut count) = (Vec::with_capacity(rows.rows + 1), 0);
        before.push(0);
        in_steps(rows.rows, job, |step, _| {
            before.extend(step.map(|row| {
                count += u32::from(mask.get(row));
                count
            }));
            Ok(())
        })
        .await?;
        match self.before.is_empty() {
            true => self.before = before,
            false => self.before.iter_mut().for_each(|place| *place = before[*place as usize]),
        }
        *rows = rows.pick(job.isa.into(), &Selection::Mask { start: 0, mask })?;
        Ok(())
    }

    pub fn has_all(&self) -> bool {
        self.before.is_empty()
    }

    /// How many rows before this one are kept.
    pub fn before(&self, row: u32) -> u32 {
        if self.has_all() { row } else { self.before[row as usize] }
    }

    pub fn span(&self, Span { start, end }: Span) -> Span {
        Span { start: self.before(start), end: self.before(end) }
    }

    pub fn narrow(&self, mut frames: Frames) -> Frames {
        if !self.has_all() {
            frames.spans.iter_mut().for_each(|span| *span = self.span(*span));
        }
        frames
    }
}
