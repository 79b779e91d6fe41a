//! One row for each element of an array, or for each value of a series.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ListArray};
use arrow_schema::DataType;
use sigla_kernels::{Codes, Scratch};
use sigla_planner::function::Series;
use sigla_planner::physical::Output;
use sigla_planner::{ColumnId, types};

use crate::exec::{Context, Field, Flow, Layout, Stream, Worker};
use crate::vector::{Batch, Integers, Selection, Vector, affordable_rows, for_elements};
use crate::{Error, Result};

pub(super) fn stream(
    input: Stream,
    array: ColumnId,
    element: ColumnId,
    output: &[Output],
    context: &Context,
) -> Result<Stream> {
    let (mut fields, mut sources) = (Vec::new(), Vec::new());
    for Output { column, .. } in output {
        let is_element = column.id == element;
        let source = input.layout.field(if is_element { array } else { column.id })?;
        let field = Field { column: column.clone(), ..source.clone() };
        fields.push(if is_element { field.nullable() } else { field });
        sources.push(if is_element { None } else { Some(input.layout.position(column.id)?) });
    }
    let (batch_rows, position) = (context.batch_rows, input.layout.position(array)?);
    let layout = Layout::new(fields, input.layout.rows);
    let rows = Rows { batch_rows, sources, elements: None, parents: Vec::new(), given: 0 };
    if let Some(data_type) = Series::value_type(input.layout.field(array)?.data_type()).cloned() {
        let steps = SeriesWorker { rows, structs: position, data_type, row: 0, rest: None };
        return Ok(input.then(steps, layout, context));
    }
    Ok(input.then(Unnest { rows, array: position }, layout, context))
}

/// Some elements of a batch, which are given beside their rows' other columns.
#[derive(Clone)]
struct Rows {
    batch_rows: usize,
    /// For each output, the input column that it repeats; none for the element.
    sources: Vec<Option<usize>>,
    /// None once all have been given.
    elements: Option<Vector>,
    /// The row of each element, if some output needs it.
    parents: Vec<u32>,
    given: usize,
}

impl Rows {
    fn start(&mut self, elements: Vector) {
        (self.elements, self.given) = (Some(elements), 0);
    }

    fn next(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let Some(elements) = &self.elements else { return Ok(Flow::Done) };
        let mut rows = self.given..elements.len().min(self.given + self.batch_rows);
        for column in self.sources.iter().flatten() {
            let parents = &self.parents[rows.clone()];
            rows.end = rows.start + affordable_rows(&input.columns[*column], parents);
        }
        let parents = self.parents.get(rows.clone()).unwrap_or_default();
        let parents = Codes::new(scratch.isa, parents, input.rows)?;
        let columns = self.sources.iter().map(|source| match source {
            Some(column) => Selection::List(parents).of(scratch, &input.columns[*column]),
            None => Selection::Range(rows.clone()).of(scratch, elements),
        });
        out.fill(rows.len(), columns)?;
        self.given = rows.end;
        self.elements.take_if(|all| all.len() == rows.end);
        Ok(Flow::more_if(self.elements.is_some()))
    }
}

/// Gives the values of each row's series, a batch at a time.
#[derive(Clone)]
struct SeriesWorker {
    rows: Rows,
    structs: usize,
    data_type: DataType,
    row: usize,
    /// What is left of that row's series, once it has been started.
    rest: Option<Series>,
}

impl SeriesWorker {
    fn next_values(&mut self, input: &Batch, scratch: Scratch<'_>) -> Result<Vector> {
        let structs = input.columns[self.structs].to_array(scratch)?;
        let (mut values, Rows { batch_rows, parents, .. }) = (Vec::new(), &mut self.rows);
        parents.clear();
        while self.row < input.rows && values.len() < *batch_rows {
            let mut series =
                self.rest.take().map_or_else(|| Series::of_row(&structs, self.row), Ok)?;
            let room = *batch_rows - values.len();
            series.fill(&mut values, room);
            parents.resize(values.len(), self.row as u32);
            self.rest = Some(series).filter(|series| series.estimated_len() > 0);
            self.row += usize::from(self.rest.is_none());
        }
        Ok(Vector::Integers(Integers::new(scratch, self.data_type.clone(), values.into(), None)))
    }
}

impl Worker for SeriesWorker {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        (self.row, self.rest, self.rows.elements) = (0, None, None);
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        if self.rows.elements.is_none() {
            let values = self.next_values(input, scratch)?;
            self.rows.start(values);
        }
        let has_values = self.rows.next(input, out, scratch)? == Flow::More;
        Ok(Flow::more_if(has_values || self.row < input.rows))
    }
}

#[derive(Clone)]
struct Unnest {
    rows: Rows,
    array: usize,
}

impl Worker for Unnest {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let vector = &input.columns[self.array];
        let lists = match vector {
            Vector::CodedLists { lists, .. } | Vector::Plain(lists)
                if lists.as_list_opt::<i32>().is_some() =>
            {
                without_hidden_elements(lists)?
            }
            _ => return Err(Error::invalid_plan("UNNEST needs an array")),
        };
        let (first, last) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
        let elements = lists.values().slice(first, last - first);
        self.rows.start(match (vector, elements.as_primitive_opt()) {
            (Vector::CodedLists { dictionary, .. }, Some(keys)) => {
                Vector::from_keys(scratch, keys, dictionary.clone())?
            }
            _ => Vector::Plain(elements),
        });
        if self.rows.sources.iter().any(Option::is_some) {
            for_elements(lists.offsets(), &mut self.rows.parents, |row, _| row as u32);
        }
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.rows.next(input, out, scratch)
    }
}

/// Arrow lets a NULL array have elements.
fn without_hidden_elements(lists: &dyn Array) -> Result<ListArray> {
    let lists = lists.as_list::<i32>();
    let hides = |nulls: &arrow_buffer::NullBuffer| {
        (!nulls.inner()).set_indices().any(|row| lists.value_length(row) > 0)
    };
    if !lists.nulls().is_some_and(hides) {
        return Ok(lists.clone());
    }
    // `take` copies only the elements of arrays that are not NULL.
    let rows = arrow_array::UInt32Array::from_iter_values(0..lists.len() as u32);
    Ok(types::take(lists, &rows)?.as_list().clone())
}
