//! Reading a source in splits, each of which is filtered whole before any other column is read.

use std::sync::Arc;
use std::task::{self, Poll, ready};

use itertools::Itertools;
use parking_lot::Mutex;
use sigla_kernels::Scratch;
use sigla_planner::logical;

use super::filter::{Condition, Conjunction, RuntimeFilter, Selector, Verdict};
use super::graph::Node;
use super::{Tables, project};
use crate::Result;
use crate::exec::{Context, Field, Flow, Layout, Morsel, Source, Stream};
use crate::source::{ScanRequest, Split, Splits};
use crate::vector::Batch;

pub(super) fn stream(
    scan: &logical::Scan,
    node: &Node,
    filters: Vec<RuntimeFilter>,
    tables: &dyn Tables,
    context: &Context,
) -> Result<Stream> {
    let (source, columns) =
        (tables.source(&scan.table)?, scan.columns.iter().map(|it| it.1).collect_vec());
    let is_resident = source.is_resident();
    let fields = scan.columns.iter().map(|(column, position)| {
        Ok(Field { column: column.clone(), domain: source.domain(*position)?, is_resident })
    });
    let rows = source.rows().unwrap_or(node.estimated_rows);
    let layout = Layout::new(fields.collect::<Result<Vec<_>>>()?, rows);

    let order = filters.iter().find_map(|filter| match &filter.condition {
        Condition::Cutoff(cutoff) => {
            Some((columns[layout.find(filter.columns[0])?], cutoff.first_key()))
        }
        Condition::Keys(_) => None,
    });
    let splits = source.scan(&ScanRequest {
        columns: &columns,
        order,
        is_streamed: node.is_streamed,
        context,
    })?;
    let filter = Conjunction::new(&scan.predicates, filters, &layout, context)?;
    let output = layout.positions_of(&node.output)?;
    let layout = layout.pick(&output).with_rows(node.estimated_rows);
    let shared =
        Shared { columns, output, filter, idle: Mutex::default(), context: context.clone() };
    let rows = Stream::new(Scan { splits, shared: Arc::new(shared) }, layout, context);
    project::decode(
        rows,
        node.output.iter().filter(|it| it.dictionary.is_none()).map(|it| it.column.id),
        context,
    )
}

struct Scan {
    splits: Box<dyn Splits>,
    shared: Arc<Shared>,
}

struct Shared {
    /// The source's columns that are read.
    columns: Vec<usize>,
    /// Positions in `columns`.
    output: Vec<usize>,
    filter: Conjunction,
    /// A job takes one for each split, and so tends to get back the one that it has just put here.
    idle: Mutex<Vec<Reader>>,
    context: Context,
}

/// What outlasts a split: the filter with all that it has learnt, and memory.
struct Reader {
    filter: Conjunction,
    selector: Selector,
    /// The split's columns. One that has not been read yet is stood in for by another.
    rows: Batch,
    are_read: Vec<bool>,
}

struct SplitScan {
    shared: Arc<Shared>,
    split: Box<dyn Split>,
    /// None before the first poll.
    reader: Option<Reader>,
    is_filtered: bool,
}

impl Source for Scan {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let scan = |split| {
            Box::new(SplitScan {
                shared: self.shared.clone(),
                split,
                reader: None,
                is_filtered: false,
            }) as _
        };
        Poll::Ready(Ok(ready!(self.splits.poll_next(cx))?.map(scan)))
    }

    fn backlog(&self) -> usize {
        self.splits.backlog()
    }
}

impl Morsel for SplitScan {
    fn poll_next(
        &mut self,
        cx: &mut task::Context<'_>,
        _: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        let (Shared { columns, output, context, .. }, split) = (&*self.shared, &mut *self.split);
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None => self.reader.insert(self.shared.open(split)?),
        };
        let Reader { filter, selector, rows, are_read } = reader;
        let mut read = |wanted: &[usize], rows: &mut Batch, mask: &_| {
            for position in wanted {
                if !are_read[*position] {
                    let vector = ready!(split.poll_column(cx, columns[*position], mask, scratch))?;
                    if rows.columns.is_empty() {
                        rows.columns.resize(columns.len(), vector.clone());
                    }
                    (rows.columns[*position], are_read[*position]) = (vector, true);
                }
            }
            Poll::Ready(Result::<()>::Ok(()))
        };
        if !self.is_filtered {
            while let Some(wanted) = filter.next_columns() {
                ready!(read(wanted, rows, &selector.mask))?;
                if filter.run_next(rows, &mut selector.mask, scratch, context)? == Flow::More {
                    return Poll::Ready(Ok(Flow::More));
                }
            }
            if selector.start(scratch.isa)? == 0 {
                return Poll::Ready(Ok(Flow::Done));
            }
            ready!(read(output, rows, &selector.mask))?;
            self.is_filtered = true;
        }
        Poll::Ready(selector.next((rows, output), context.batch_rows, out, scratch))
    }
}

impl Shared {
    fn open(&self, split: &dyn Split) -> Result<Reader> {
        let idle = self.idle.lock().pop();
        let mut reader = idle.unwrap_or_else(|| {
            let (selector, rows, are_read) = Default::default();
            Reader { filter: self.filter.clone(), selector, rows, are_read }
        });
        let verdict = reader
            .filter
            .verdict(&|position| split.zone_map(self.columns[position]), &self.context)?;
        reader.rows.rows = if verdict == Verdict::NoRow { 0 } else { split.rows() };
        reader.selector.mask.reset(reader.rows.rows);
        if reader.rows.rows > 0 {
            split.keep_live(&mut reader.selector.mask);
        }
        reader.filter.start(reader.selector.mask.count(self.context.isa));
        reader.are_read.clear();
        reader.are_read.resize(self.columns.len(), false);
        Ok(reader)
    }
}

impl Drop for SplitScan {
    fn drop(&mut self) {
        if let Some(mut reader) = self.reader.take() {
            reader.rows.clear();
            self.shared.idle.lock().push(reader);
        }
    }
}
