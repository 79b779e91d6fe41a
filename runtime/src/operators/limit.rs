//! LIMIT and OFFSET. The input runs only as far ahead as they may need.

use std::ops::Range;
use std::task::{self, Poll, ready};

use sigla_planner::expr::Expr;
use sigla_planner::logical::Limit;
use sigla_planner::{Scalar, Value};

use super::expr::constant;
use super::materialize::Slices;
use crate::exec::{Context, InOrder, Morsel, Source, Stream};
use crate::{Error, Result};

/// The positions of the rows that a limit keeps.
pub(super) fn range(limit: &Limit, context: &Context) -> Result<Range<usize>> {
    let number = |expr: &Option<Expr>, clause: &str| {
        let value = expr
            .as_ref()
            .map(|expr| constant(expr, &mut context.reservation(), context))
            .transpose()?;
        match value.as_ref().map(Scalar::value) {
            Some(Value::Integer(rows)) => usize::try_from(*rows)
                .map(Some)
                .map_err(|_| Error::value(format!("{clause} cannot be negative, but is {rows}"))),
            _ => Ok(None),
        }
    };
    let offset = number(&limit.offset, "OFFSET")?.unwrap_or(0);
    Ok(offset
        ..number(&limit.count, "LIMIT")?.map_or(usize::MAX, |count| offset.saturating_add(count)))
}

/// The rows at these positions of the stream.
pub(super) fn stream(input: Stream, range: Range<usize>, context: &Context) -> Stream {
    let layout = input.layout.with_rows(input.layout.rows.min(range.len()));
    Stream::new(Limited { input: InOrder::new(input, range.end, context), range }, layout, context)
}

struct Limited {
    input: InOrder,
    /// Counted from the input's next row.
    range: Range<usize>,
}

impl Source for Limited {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        if self.range.is_empty() {
            return Poll::Ready(Ok(None));
        }
        let Some(batch) = ready!(self.input.poll_next(cx))? else { return Poll::Ready(Ok(None)) };
        let Range { start, end } = self.range;
        self.range = start.saturating_sub(batch.rows)..end.saturating_sub(batch.rows);
        if self.range.is_empty() {
            self.input.stop();
        }
        let rows = start.min(batch.rows)..end.min(batch.rows);
        Poll::Ready(Ok(Some(Box::new(Slices { batch, rows, _owner: () }))))
    }

    fn backlog(&self) -> usize {
        if self.range.start > 0 { 0 } else { self.input.backlog().min(self.range.end) }
    }
}
