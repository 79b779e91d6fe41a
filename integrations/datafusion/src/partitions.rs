//! Between the one stream of a sigla query and DataFusion's many partitions.
//!
//! A query's batch goes to whichever partition asks first. So a partition that is slow, or is never
//! polled, holds up no other.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use futures::task::AtomicWaker;
use parking_lot::Mutex;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How many batches may wait for each task that makes or takes them.
const BATCHES_AHEAD: usize = 4;

/// The batches of all of `streams`, each of which runs on a task of its own from the first poll on.
pub(crate) fn merge(schema: SchemaRef, streams: Vec<Batches>, readers: usize) -> Batches {
    let start = async move {
        let capacity = BATCHES_AHEAD * readers.max(streams.len());
        let mut merged = RecordBatchReceiverStreamBuilder::new(schema, capacity);
        for mut stream in streams {
            let sender = merged.tx();
            merged.spawn(async move {
                // An error follows the batches before it, since a reader may want no more than those.
                while let Some(batch) = stream.next().await {
                    let has_failed = batch.is_err();
                    if sender.send(batch).await.is_err() || has_failed {
                        break;
                    }
                }
                Ok(())
            });
        }
        merged.build()
    };
    stream::once(start).flatten().boxed()
}

/// Lets the partitions of one node share a run. A partition that is executed again starts the next.
#[derive(Debug, Default)]
pub(crate) struct Distributor(Mutex<Current>);

#[derive(Debug, Default)]
struct Current {
    /// For each partition, whether it has been executed in this run.
    has_joined: Vec<bool>,
    /// It ends with the last partition's stream. Its other rows count as that partition's.
    run: Weak<SharedRun>,
}

struct SharedRun {
    batches: Mutex<Batches>,
    wakers: Arc<Wakers>,
}

/// One for each partition.
struct Wakers(Vec<AtomicWaker>);

struct Partition {
    run: Arc<SharedRun>,
    number: usize,
}

impl Distributor {
    /// The batches of one of `count` partitions. `start` gives those of a whole run.
    pub fn partition(
        &self,
        (number, count): (usize, usize),
        schema: SchemaRef,
        start: impl FnOnce() -> Batches,
    ) -> Batches {
        if count == 1 {
            return start();
        }
        let mut current = self.0.lock();
        let mut run = current.run.upgrade();
        if current.has_joined.get(number) != Some(&false) {
            let wakers = Arc::new(Wakers((0..count).map(|_| AtomicWaker::new()).collect()));
            let batches = Mutex::new(merge(schema, vec![start()], count).fuse().boxed());
            let next = Arc::new(SharedRun { batches, wakers });
            *current = Current { has_joined: vec![false; count], run: Arc::downgrade(&next) };
            run.replace(next).inspect(|last| last.fail());
        }
        current.has_joined[number] = true;
        run.map_or_else(|| stream::empty().boxed(), |run| Partition { run, number }.boxed())
    }
}

impl SharedRun {
    /// Nothing says which of two runs at once a partition is meant for, so the earlier cannot go on.
    fn fail(&self) {
        let error = || exec_err!("a SiglaExec was executed again before it had ended");
        *self.batches.lock() = stream::repeat_with(error).boxed();
        self.wakers.wake_by_ref();
    }
}

impl Wake for Wakers {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.iter().for_each(AtomicWaker::wake);
    }
}

impl Stream for Partition {
    type Item = Result<RecordBatch>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let SharedRun { batches, wakers } = &*self.run;
        wakers.0[self.number].register(cx.waker());
        let all = Waker::from(Arc::clone(wakers));
        batches.lock().try_poll_next_unpin(&mut Context::from_waker(&all))
    }
}
