//! A stream's batches in order: the sink that sends them through a [`Channel`], and their receiver.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{self, Poll};

use sigla_kernels::Scratch;

use super::channel::Channel;
use super::context::Context;
use super::driver::drain;
use super::pipeline::{Sink, Stream};
use super::scheduler::Job;
use crate::vector::Batch;
use crate::{Error, Result};

/// A thread runs at most about this many batches ahead of their reader. That is over two segments, so
/// that a job still has room while it holds the batches of a morsel that is not due yet.
const BATCHES_AHEAD: usize = 40;
/// A batch counts as if it had a row for every so many of its bytes, if that is more.
const ROW_BYTES: usize = 32;

/// The capacity of a channel that lets this query run a little ahead, in rows.
pub(crate) fn rows_ahead(query: &super::Query) -> usize {
    BATCHES_AHEAD * query.batch_rows * query.threads()
}

/// Sends what `convert` makes of each batch, and then closes the channel. `S` is each job's state.
pub(crate) async fn send_all<T: Send + 'static, S: Default + Send + 'static>(
    stream: Stream,
    channel: &Arc<Channel<T>>,
    context: &Context,
    convert: impl Fn(&mut S, &Batch) -> Result<T> + Send + Sync + 'static,
) -> Result<()> {
    let sink = Ordered {
        channel: channel.clone(),
        convert: Box::new(convert),
        least_load: context.batch_rows / 8,
    };
    drain(stream, &Arc::new(sink), &mut Vec::new(), context).await.map(|()| channel.close())
}

/// For an operator that must see one batch after another. The stream runs as a job of its own, from
/// when its first batch is asked for.
pub(crate) struct InOrder {
    unstarted: Option<Stream>,
    job: Option<Job<()>>,
    channel: Arc<Channel<Batch>>,
    context: Context,
}

impl InOrder {
    /// The stream runs no further ahead than `wanted` rows.
    pub fn new(stream: Stream, wanted: usize, context: &Context) -> Self {
        let channel = Arc::new(Channel::new(wanted.min(rows_ahead(context))));
        Self { unstarted: Some(stream), job: None, channel, context: context.clone() }
    }

    pub fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Batch>>> {
        if let Some(stream) = self.unstarted.take() {
            let channel = self.channel.clone();
            self.job = Some(self.context.spawn(|context| {
                Box::pin(async move {
                    send_all(stream, &channel, &context, |(): &mut (), it| Ok(it.clone())).await
                })
            }));
        }
        self.channel.poll_receive(cx.waker()).map(Option::transpose)
    }

    /// About how many rows are ready.
    pub fn backlog(&self) -> usize {
        self.channel.load()
    }

    /// Ends the stream's work. No batch may be asked for after this.
    pub fn stop(&mut self) {
        self.job = None;
    }
}

type Convert<T, S> = dyn Fn(&mut S, &Batch) -> Result<T> + Send + Sync;

struct Ordered<T, S> {
    channel: Arc<Channel<T>>,
    convert: Box<Convert<T, S>>,
    /// A few rows may keep the whole of their input's batch alive.
    least_load: usize,
}

impl<T: Send + 'static, S: Default + Send + 'static> Sink for Ordered<T, S> {
    type Local = S;

    fn local(&self) -> Result<S> {
        Ok(S::default())
    }

    async fn make_room(&self, _: &mut S, morsel: usize, _: &Context) -> Result<()> {
        poll_fn(|cx| self.channel.poll_room(morsel, cx.waker())).await;
        Ok(())
    }

    fn consume(&self, state: &mut S, morsel: usize, batch: &Batch, _: Scratch<'_>) -> Result<()> {
        let load = batch.rows.max(batch.bytes() / ROW_BYTES).max(self.least_load);
        self.channel.send(morsel, Ok((self.convert)(state, batch)?), load);
        Ok(())
    }

    fn end_morsel(&self, morsel: usize, error: Option<Error>) -> Result<()> {
        error.into_iter().for_each(|error| self.channel.send(morsel, Err(error), 0));
        self.channel.end_morsel(morsel);
        Ok(())
    }
}
