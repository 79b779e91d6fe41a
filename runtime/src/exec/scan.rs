//! Reading a table in morsels, each of which is filtered whole before any other column is touched.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Isa;
use sigla_planner::logical;
use sigla_planner::physical::PhysicalPlan;

use super::filter::{Conjunction, Cutoff, Hint, Survivors, Verdict};
use super::layout::{Field, Layout};
use super::pipeline::{Feed, Reader, Source, Stream};
use super::project;
use super::{Context, SegmentFeed, Segments};
use crate::Result;
use crate::threads::stretches;
use crate::vector::{Batch, LiveSegment, Selection};

/// A table with few segments is cut finer, until each thread has about this many morsels, so that
/// all finish together.
const MORSELS_PER_THREAD: usize = 4;
/// But a morsel has at least this many batches, to repay the set-up of its filters.
const FEWEST_BATCHES: usize = 2;

pub(super) fn stream(
    scan: &logical::Scan,
    plan: &PhysicalPlan,
    hints: Vec<Hint>,
    context: Context<'_>,
) -> Result<Stream> {
    let output = &plan.output;
    let columns = scan.columns.iter().map(|(_, position)| *position).collect_vec();
    let feed = context.tables.feed(&scan.table, &columns)?;
    let mut segments =
        if feed.is_some() { Vec::new() } else { context.tables.segments(&scan.table)? };
    let fields = scan.columns.iter().map(|(column, position)| {
        Ok(Field { column: column.clone(), domain: context.tables.domain(&scan.table, *position)? })
    });
    let rows = if feed.is_some() {
        plan.estimated_rows as usize
    } else {
        segments.iter().map(|part| part.segment.rows).sum()
    };
    let layout = Layout::new(fields.collect::<Result<_>>()?, rows);

    let hints =
        hints.iter().filter_map(|hint| hint.rename(|id| layout.find(id).map(|_| id))).collect_vec();
    for hint in &hints {
        if let Hint::Cutoff(keys, cutoff) = hint {
            most_promising_first(&mut segments, columns[layout.position(keys[0])?], cutoff);
        }
    }
    let source = Scan {
        isa: context.isa,
        batch_rows: context.batch_rows,
        filter: Conjunction::new(&scan.predicates, hints, &layout, context)?,
        output: layout.positions_of(output)?,
        morsels: morsels(&segments, morsel_rows(rows, context)),
        segments: Arc::new(segments),
        columns,
    };
    let layout = layout.pick(&source.output);
    let rows = match feed {
        Some(feed) => Stream::fed(
            FedScan {
                feed,
                empty: Scan { columns: (0..source.columns.len()).collect(), ..source },
            },
            layout,
            context,
        ),
        None => Stream::new(source, layout, context),
    };
    let plain =
        output.iter().filter(|output| output.dictionary.is_none()).map(|output| output.column.id);
    project::decode(rows, &plain.collect_vec(), context)
}

fn morsel_rows(rows: usize, context: Context<'_>) -> usize {
    match context.threads.for_rows(rows).count() {
        1 => usize::MAX,
        threads => {
            let batches = rows / (threads * MORSELS_PER_THREAD) / context.batch_rows;
            batches.max(FEWEST_BATCHES).saturating_mul(context.batch_rows)
        }
    }
}

/// Each morsel's segment, and at most `most` of its rows.
fn morsels(segments: &dyn Segments, most: usize) -> Vec<(usize, Range<usize>)> {
    let cut = |(segment, rows)| stretches(rows, most).map(move |rows| (segment, rows));
    segments.rows().into_iter().enumerate().flat_map(cut).collect()
}

/// A top-N that reads its best segments first gets a tight cutoff at once, whatever the table's order.
fn most_promising_first(segments: &mut [LiveSegment], column: usize, cutoff: &Cutoff) {
    segments.sort_by(|a, b| {
        match (&a.segment.columns[column].extremes, &b.segment.columns[column].extremes) {
            (Some(a), Some(b)) if cutoff.starts_high() => cutoff.order(0, &a.1, &b.1),
            (Some(a), Some(b)) => cutoff.order(0, &a.0, &b.0),
            (a, b) => a.is_none().cmp(&b.is_none()),
        }
    });
}

/// A scan of a host's stream, a wave of segments at a time.
struct FedScan {
    feed: Box<dyn SegmentFeed>,
    empty: Scan,
}

impl Feed for FedScan {
    fn next_wave(&mut self, context: Context<'_>) -> Result<Option<Arc<dyn Source>>> {
        let segments = context.meter.time(|| self.feed.next(context))?;
        Ok(segments.map(|segments| {
            // The thread that asks for such a segment makes it, so each is read whole.
            let morsels = morsels(&*segments, usize::MAX);
            Arc::new(Scan { segments, morsels, ..self.empty.clone() }) as _
        }))
    }
}

#[derive(Clone)]
struct Scan {
    isa: Isa,
    batch_rows: usize,
    segments: Arc<dyn Segments>,
    morsels: Vec<(usize, Range<usize>)>,
    /// The segments' columns that are read.
    columns: Vec<usize>,
    filter: Conjunction,
    /// Positions in `columns`.
    output: Vec<usize>,
}

struct ScanReader {
    scan: Arc<Scan>,
    filter: Conjunction,
    morsel: Batch,
    survivors: Survivors,
}

impl Source for Scan {
    fn morsels(&self) -> Vec<usize> {
        self.morsels.iter().map(|(_, rows)| rows.len()).collect()
    }

    fn reader(self: Arc<Self>) -> Box<dyn Reader> {
        let survivors = Survivors::new(self.isa, self.batch_rows);
        Box::new(ScanReader {
            filter: self.filter.clone(),
            scan: self,
            morsel: Batch::default(),
            survivors,
        })
    }
}

impl Reader for ScanReader {
    fn open(&mut self, morsel: usize) -> Result<()> {
        let (segment, rows) = &self.scan.morsels[morsel];
        let LiveSegment { segment, live } = &self.scan.segments.segment(*segment)?;
        let columns =
            self.scan.columns.iter().map(|column| &segment.columns[*column]).collect_vec();
        if self.filter.verdict(&columns)? == Verdict::NoRow {
            return self.survivors.start(0, |_| Ok(()));
        }
        let own = Selection::Range(rows.clone());
        let columns = columns.iter().map(|column| own.of(self.scan.isa, &column.vector));
        self.morsel = Batch { columns: columns.try_collect()?, rows: rows.len() };
        self.survivors.start(rows.len(), |mask| {
            if let Some(live) = live {
                mask.and(&live.slice(rows.clone()))?;
            }
            self.filter.refine(&self.morsel, mask)
        })
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        self.survivors.next(&self.morsel, &self.scan.output)
    }
}
