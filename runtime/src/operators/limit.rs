//! LIMIT and OFFSET. The input runs as a job of its own, and only as far ahead as they may need.

use std::ops::Range;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use super::materialize::Slices;
use crate::Result;
use crate::exec::{Channel, Context, Job, Morsel, Source, Stream, rows_ahead, send_all};
use crate::vector::Batch;

/// The rows at these positions of the stream.
pub(super) fn stream(input: Stream, window: Range<usize>, context: &Context) -> Stream {
    let layout = input.layout.with_rows(input.layout.rows.min(window.len()));
    let channel = Arc::new(Channel::new(window.end.min(rows_ahead(context))));
    Stream::new(
        Limit { input: Some(input), job: None, channel, window, context: context.clone() },
        layout,
        context,
    )
}

struct Limit {
    /// Until the first row is asked for.
    input: Option<Stream>,
    job: Option<Job<()>>,
    channel: Arc<Channel<Batch>>,
    /// Counted from the channel's next row.
    window: Range<usize>,
    context: Context,
}

impl Source for Limit {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        if self.window.is_empty() {
            return Poll::Ready(Ok(None));
        }
        if let Some(input) = self.input.take() {
            let channel = self.channel.clone();
            self.job = Some(self.context.spawn(|context| {
                Box::pin(async move {
                    send_all(input, &channel, &context, |(): &mut (), it| Ok(it.clone())).await
                })
            }));
        }
        let Some(batch) = ready!(self.channel.poll_receive(cx.waker())).transpose()? else {
            return Poll::Ready(Ok(None));
        };
        let Range { start, end } = self.window;
        self.window = start.saturating_sub(batch.rows)..end.saturating_sub(batch.rows);
        self.job.take_if(|_| self.window.is_empty());
        let rows = start.min(batch.rows)..end.min(batch.rows);
        Poll::Ready(Ok(Some(Box::new(Slices { batch, rows, _owner: () }))))
    }

    fn backlog(&self) -> usize {
        if self.window.start > 0 { 0 } else { self.channel.load().min(self.window.end) }
    }
}
