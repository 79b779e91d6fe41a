//! `row_number() OVER ()`, which numbers the rows as they pass, and so keeps none of them.

use std::task::{self, Poll, ready};

use arrow_schema::DataType;
use sigla_kernels::Isa;
use sigla_planner::logical::{Window, WindowFunction};

use crate::Result;
use crate::exec::{Context, InOrder, Layout, Morsel, Source, Stream};
use crate::operators::materialize::Slices;
use crate::vector::{Integers, Vector};

pub(in crate::operators) fn is_streaming(window: &Window) -> bool {
    window.partition_by.is_empty()
        && window.order_by.is_empty()
        && window.columns.iter().all(|it| it.function == WindowFunction::RowNumber)
}

/// The input's columns, and then the window's.
pub(in crate::operators) fn stream(input: Stream, window: &Window, context: &Context) -> Stream {
    let numbers = window.columns.iter().map(|it| it.column.clone().into());
    let fields = input.layout.fields().iter().cloned().chain(numbers);
    let layout = Layout::new(fields, input.layout.rows);
    let input = InOrder::new(input, usize::MAX, context);
    let columns = layout.fields().len();
    Stream::new(Numbered { input, columns, rows: 0, isa: context.isa }, layout, context)
}

struct Numbered {
    input: InOrder,
    columns: usize,
    /// How many have had a number.
    rows: i64,
    isa: Isa,
}

impl Source for Numbered {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let Some(mut batch) = ready!(self.input.poll_next(cx))? else {
            return Poll::Ready(Ok(None));
        };
        let first = self.rows + 1;
        self.rows += batch.rows as i64;
        let numbers = (first..self.rows + 1).collect();
        let numbers = Integers::new(self.isa.into(), DataType::Int64, numbers, None);
        batch.columns.resize(self.columns, Vector::Integers(numbers));
        Poll::Ready(Ok(Some(Box::new(Slices { rows: 0..batch.rows, batch, _owner: () }))))
    }

    fn backlog(&self) -> usize {
        self.input.backlog()
    }
}
