//! The operator that computes columns. A batch whose results are large leaves in several.

use std::sync::Arc;

use sigla_kernels::Scratch;

use super::Evaluator;
use super::pace::{Allowance, MOST_BYTES, Pace, UNASKED_BYTES};
use crate::Result;
use crate::exec::{Context, Flow, Reservation, Worker};
use crate::vector::{Batch, ByDictionary, Dictionary, Vector};

#[derive(Clone)]
pub(in crate::operators) struct Projection {
    /// Each with the length of the longest string in the dictionary of its results.
    evaluators: Vec<(Evaluator, ByDictionary<usize>)>,
    context: Context,
    pace: Pace,
    /// How many rows of the input have left.
    given: usize,
    /// That of the last output, which is in use until this is called again.
    memory: Option<Arc<Reservation>>,
}

impl Projection {
    pub fn new(evaluators: Vec<Evaluator>, context: &Context) -> Self {
        let evaluators = evaluators.into_iter().map(|it| (it, ByDictionary::default())).collect();
        Self { evaluators, context: context.clone(), pace: Pace::default(), given: 0, memory: None }
    }
}

impl Worker for Projection {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.given = 0;
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.memory = None;
        let step = self.pace.step(input.rows - self.given, &self.context, |rows, allowance| {
            let part = super::rows_of(input, self.given..self.given + rows, scratch)?;
            let columns = self.evaluators.iter_mut().map(|(evaluator, longest)| {
                let vector = evaluator.vector(&part, scratch, allowance)?;
                if evaluator.column().is_none() {
                    reserve_copy(&vector, longest, scratch, allowance)?;
                }
                Ok(vector)
            });
            out.fill(rows, columns).inspect_err(|_| out.clear())
        })?;
        self.memory = step.memory.map(Arc::new);
        self.given += step.rows;
        Ok(Flow::more_if(self.given < input.rows))
    }
}

/// Rows that share a long string take little memory here, but a sort or a file has it for each.
fn reserve_copy(
    vector: &Vector,
    longest: &mut ByDictionary<usize>,
    scratch: Scratch<'_>,
    allowance: &Allowance,
) -> Result<()> {
    let longest_of = |dictionary: &Dictionary| {
        dictionary.strings().and_then(|strings| strings.lengths().max()).unwrap_or(0) as usize
    };
    let bytes = match vector.codes() {
        Some((_, dictionary)) => {
            let longest = *longest.get(dictionary, || Ok(longest_of(dictionary)))?;
            // Decoding is worth its time only if a whole batch could be too much.
            if longest.saturating_mul(allowance.context.batch_rows) <= MOST_BYTES {
                return Ok(());
            }
            Vector::Plain(vector.to_array(scratch)?).bytes()
        }
        None => vector.bytes(),
    };
    allowance.reserve_copy(if bytes > UNASKED_BYTES { bytes } else { 0 })
}
