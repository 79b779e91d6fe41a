//! Reading a stream a little at a time, in order. This is how results stream, and how LIMIT stops.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Context;
use super::collect::Held;
use super::driver::Driver;
use super::layout::Layout;
use super::pipeline::{Feed, Origin, Sink, Source, Stream};
use super::replay::Replay;
use crate::Result;
use crate::vector::{Batch, Selection};

/// A thread runs at most about this many batches ahead of the reader. That is over two segments, so that
/// a task still has room while it holds the batches of a morsel that is not due yet.
const BATCHES_AHEAD: usize = 40;

pub(super) struct Cursor {
    driver: Driver,
    buffers: Vec<Buffered>,
}

/// One task's batches that have not been read.
#[derive(Default)]
struct Buffered(Vec<(Origin, Batch)>);

impl Buffered {
    fn rows(&self) -> usize {
        self.0.iter().map(|(_, batch)| batch.rows).sum()
    }
}

impl Cursor {
    pub fn new(stream: Stream) -> Self {
        Self { driver: Driver::new(stream), buffers: Vec::new() }
    }

    /// The next batches; none at the end. Work pauses once about `wanted` rows are ready.
    pub fn next(&mut self, wanted: usize, context: Context<'_>) -> Result<Vec<Batch>> {
        loop {
            let ready = AtomicUsize::new(self.buffers.iter().map(Buffered::rows).sum());
            let has_more =
                self.driver.round(&Buffer { wanted, ready }, &mut self.buffers, context)?;

            let frontier = self.driver.frontier();
            let mut due = Vec::new();
            for Buffered(batches) in &mut self.buffers {
                due.extend(batches.extract_if(.., |(origin, _)| *origin <= frontier));
            }
            if !due.is_empty() || !has_more {
                due.sort_by_key(|(origin, _)| *origin);
                return Ok(due.into_iter().map(|(_, batch)| batch).collect());
            }
        }
    }
}

/// The task with the earliest morsel always has room, since all that it has made is due.
struct Buffer {
    wanted: usize,
    ready: AtomicUsize,
}

impl Sink for Buffer {
    type Local = Buffered;

    fn local(&self) -> Result<Buffered> {
        Ok(Buffered::default())
    }

    fn consume(&self, local: &mut Buffered, origin: Origin, batch: Batch) -> Result<()> {
        self.ready.fetch_add(batch.rows, Relaxed);
        local.0.push((origin, batch));
        Ok(())
    }

    fn wants_batch(&self, local: &Buffered) -> bool {
        local.0.len() < BATCHES_AHEAD && local.rows() < self.wanted
    }

    fn wants_morsel(&self) -> bool {
        self.ready.load(Relaxed) < self.wanted
    }
}

/// The rows at these positions of the stream. It is read no further than they need.
pub(super) fn limit(stream: Stream, window: Range<usize>, context: Context<'_>) -> Stream {
    let layout = Layout::new(stream.layout.fields().to_vec(), stream.layout.rows.min(window.len()));
    Stream::fed(Limit { cursor: Cursor::new(stream), window }, layout, context)
}

struct Limit {
    cursor: Cursor,
    /// Counted from the cursor's next row.
    window: Range<usize>,
}

impl Feed for Limit {
    fn next_wave(&mut self, context: Context<'_>) -> Result<Option<Arc<dyn Source>>> {
        let batches = if self.window.is_empty() {
            Vec::new()
        } else {
            self.cursor.next(self.window.end, context)?
        };
        if batches.is_empty() {
            return Ok(None);
        }
        let mut kept = Held::new(context);
        for batch in batches {
            let Range { start, end } = self.window;
            self.window = start.saturating_sub(batch.rows)..end.saturating_sub(batch.rows);
            if start < end.min(batch.rows) {
                kept.push(batch.pick(context.isa, &Selection::Range(start..end.min(batch.rows)))?)?;
            }
        }
        Ok(Some(Arc::new(Replay::new(kept, context)?)))
    }
}
