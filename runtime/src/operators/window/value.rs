//! The functions that pick another row's value. Each finds that row, and the value keeps its code.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Codes, Scratch};
use sigla_planner::logical::WindowFunction;

use super::Function;
use super::call::{Amount, Call};
use super::frame::{Framer, Span};
use super::kept::Kept;
use super::sorted::{Side, Sorted};
use crate::Result;
use crate::exec::{Context, Reservation};
use crate::operators::materialize::concat;
use crate::vector::{Selection, Vector, affordable_rows};

struct Picker {
    call: Arc<Call>,
    framer: Framer,
    kept: Kept,
    /// The kept values, a NULL, and then each row's default if there is one.
    values: Vector,
    /// Where that NULL is.
    null: u32,
}

pub(super) async fn prepare(
    call: &Arc<Call>,
    part: &Sorted,
    memory: &mut Reservation,
    job: &Context,
) -> Result<Box<dyn Function>> {
    let skips_nulls = call.ignore_nulls || matches!(call.function, WindowFunction::Aggregate(_));
    let (kept, rows) = Kept::new(call, 1, skips_nulls, (part, memory), job).await?;
    let framer = Framer::new(&call.frame, part, memory, job).await?;
    let (scratch, null) = (job.isa.into(), rows.rows as u32);
    let mut parts = vec![rows.columns[0].clone(), rows.columns[0].nulls_like(1, scratch)?];
    if let Some((default, _)) = call.arguments.get(1) {
        parts.push(part.column(*default, 0..part.len(), scratch)?);
        memory.grow(parts[2].bytes())?;
    }
    let values = concat(scratch, &parts.iter().collect_vec(), &call.column.clone().into(), job)?;
    Ok(Box::new(Picker { call: call.clone(), framer, kept, values, null }))
}

impl Function for Picker {
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector> {
        let picks = self.picks(part, rows, scratch)?;
        let picks = Codes::new(scratch.isa, &picks[..], self.values.len())?;
        Selection::List(picks).of(scratch, &self.values)
    }

    fn affordable(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<usize> {
        if !self.call.column.data_type.is_nested() {
            return Ok(rows.len());
        }
        Ok(affordable_rows(&self.values, &self.picks(part, rows, scratch)?))
    }
}

impl Picker {
    /// Where each row's result is among the values.
    fn picks(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vec<u32>> {
        let counts = self.call.count.of(part, rows.clone(), scratch)?;
        let mut picks = match self.call.function {
            WindowFunction::Lag => self.shifted(part, rows, &counts.values, -1),
            WindowFunction::Lead => self.shifted(part, rows, &counts.values, 1),
            ref function => {
                let frames = self.kept.narrow(self.framer.frames(part, rows, scratch)?);
                let mut counts = counts.values.iter();
                frames.map(|spans| {
                    let row = match function {
                        WindowFunction::LastValue => {
                            spans.iter().rfind(|span| span.len() > 0).map(|span| span.end - 1)
                        }
                        _ => counts.next().and_then(|count| nth(spans, *count)),
                    };
                    row.unwrap_or(self.null)
                })
            }
        };
        if let Some(nulls) = &counts.nulls {
            (!nulls.inner()).set_indices().for_each(|row| picks[row] = self.null);
        }
        Ok(picks)
    }

    /// The value that lies each row's offset away, in the direction of `sign`.
    fn shifted(&self, part: &Sorted, rows: Range<usize>, offsets: &[i64], sign: i64) -> Vec<u32> {
        let (has_default, far) = (self.call.arguments.len() > 1, i64::from(u32::MAX));
        if let Amount::Constant(Some(offset)) = self.call.count
            && self.kept.has_all()
        {
            let (offset, own) =
                (sign * offset.clamp(-far, far), rows.start as u32..rows.end as u32);
            let (distance, each) = (offset.unsigned_abs() as u32, u32::from(has_default));
            let mut picks = part.partitions.edges(rows, Side::towards(offset));
            for (pick, row) in picks.iter_mut().zip(own) {
                let room = if offset > 0 { *pick - 1 - row } else { row - *pick };
                let outside = self.null + each * (1 + row);
                let inside = row.wrapping_add(offset as u32);
                *pick = std::hint::select_unpredictable(distance <= room, inside, outside);
            }
            return picks;
        }
        let pick = |((own, row), offset): ((Span, usize), &i64)| {
            let (row, offset) = (row as u32, sign * (*offset).clamp(-far, far));
            let (own, here) = (self.kept.span(own), self.kept.span(Span::new(row, row + 1)));
            let target =
                offset + if offset > 0 { i64::from(here.end) - 1 } else { here.start.into() };
            let is_inside = (i64::from(own.start) <= target) & (target < i64::from(own.end));
            let outside = if has_default { self.null + 1 + row } else { self.null };
            let pick = if is_inside { target as u32 } else { outside };
            // At no distance a row picks itself, even if it is a NULL that others pass over.
            if offset == 0 && here.len() == 0 { self.null } else { pick }
        };
        part.partitions.of(rows.clone()).zip(rows).zip(offsets).map(pick).collect()
    }
}

/// A frame's row with this number, from 1.
fn nth(spans: &[Span], number: i64) -> Option<u32> {
    let mut skipped = u32::try_from(number.checked_sub(1)?).ok()?;
    spans.iter().find_map(|span| {
        let row = (skipped < span.len()).then(|| span.start + skipped);
        skipped = skipped.saturating_sub(span.len());
        row
    })
}
