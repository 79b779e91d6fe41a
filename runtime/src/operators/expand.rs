//! One row for each grouping set. The copies of a batch share its columns.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use arrow_array::new_null_array;
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Codes, Scratch};
use sigla_planner::logical::Expand;
use sigla_planner::physical::Output;

use super::materialize::Slices;
use crate::exec::{Context, Field, Flow, Layout, Morsel, Source, Stream, Worker};
use crate::vector::{Batch, Domain, Vector};
use crate::{Error, Result};

pub(super) fn stream(
    input: Stream,
    expand: &Expand,
    output: &[Output],
    context: &Context,
) -> Result<Stream> {
    let sets = Domain::range(&DataType::Int64, (0, expand.sets.len() as i64 - 1), false)
        .ok_or_else(|| Error::invalid_plan("there is no grouping set"))?;
    let empty_sets = expand.sets.iter().positions(Vec::is_empty).map(|it| it as u32).collect_vec();
    let (mut fields, mut origins, mut padding) = (Vec::new(), Vec::new(), Vec::new());
    for Output { column, .. } in output {
        if column.id == expand.set.id {
            fields.push(Field { domain: Some(sets.clone()), ..column.clone().into() });
            origins.push(Origin::Set(sets.clone()));
            let codes = Codes::new(context.isa, &empty_sets[..], sets.size())?;
            padding.push(sets.vector(CodeBuffer::narrowed(context.isa, codes)));
            continue;
        }
        let key = expand.keys.iter().position(|(key, _)| key.id == column.id);
        let position = input.layout.position(key.map_or(column.id, |key| expand.keys[key].1))?;
        let is_kept = expand.sets.iter().map(|set| key.is_none_or(|key| set.contains(&key)));
        origins.push(Origin::Input { position, is_kept: is_kept.collect() });
        let field = input.layout.fields()[position].clone();
        fields.push(Field { column: column.clone(), ..field }.nullable());
        padding.push(Vector::Plain(new_null_array(&column.data_type, empty_sets.len())));
    }
    let layout = Layout::new(fields, input.layout.rows.saturating_mul(expand.sets.len()));
    let has_rows = Arc::new(AtomicBool::new(false));
    let copies = Copies {
        origins: origins.into(),
        sets: expand.sets.len(),
        next: 0,
        has_rows: has_rows.clone(),
    };
    let rows = Some(Batch { columns: padding, rows: empty_sets.len() }).filter(|it| it.rows > 0);
    let padding = Stream::new(Padding { rows, has_rows }, layout.clone(), context);
    Ok(Stream::chain([input.then(copies, layout.clone(), context), padding], layout))
}

/// Where a column of the output comes from.
enum Origin {
    /// A column of the input, and whether each set has its values or NULL.
    Input {
        position: usize,
        is_kept: Vec<bool>,
    },
    Set(Domain),
}

#[derive(Clone)]
struct Copies {
    origins: Arc<[Origin]>,
    sets: usize,
    next: usize,
    has_rows: Arc<AtomicBool>,
}

impl Worker for Copies {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.has_rows.fetch_or(input.rows > 0, Relaxed);
        self.next = 0;
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let columns = self.origins.iter().map(|origin| match origin {
            Origin::Input { position, is_kept } if is_kept[self.next] => {
                Ok(input.columns[*position].clone())
            }
            Origin::Input { position, .. } => {
                input.columns[*position].nulls_like(input.rows, scratch)
            }
            Origin::Set(sets) => {
                Ok(sets.vector(CodeBuffer::repeat_in(scratch, self.next as u32, input.rows)?))
            }
        });
        out.fill(input.rows, columns)?;
        self.next += 1;
        Ok(Flow::more_if(self.next < self.sets))
    }
}

/// The rows for an input that turns out to have none. It is read once that has ended.
struct Padding {
    rows: Option<Batch>,
    has_rows: Arc<AtomicBool>,
}

impl Source for Padding {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let batch = self.rows.take().filter(|_| !self.has_rows.load(Relaxed));
        let morsel = batch.map(|batch| Slices { rows: 0..batch.rows, batch, _owner: () });
        Poll::Ready(Ok(morsel.map(|it| Box::new(it) as _)))
    }

    fn backlog(&self) -> usize {
        0
    }
}
