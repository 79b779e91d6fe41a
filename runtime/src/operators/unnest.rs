//! One row for each element of an array, or for each value of a series.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ListArray};
use arrow_schema::DataType;
use sigla_kernels::{Codes, Scratch};
use sigla_planner::ColumnId;
use sigla_planner::function::Series;
use sigla_planner::physical::Output;

use crate::exec::{Context, Field, Flow, Layout, Stream, Worker};
use crate::vector::{Batch, Integers, Selection, Vector, for_elements, repeatable_rows};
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
    let outputs = Outputs { sources, batch_rows, limit: batch_rows };
    let layout = Layout::new(fields, input.layout.rows);
    if let Some(data_type) = Series::value_type(input.layout.field(array)?.data_type()).cloned() {
        let steps = SeriesWorker { outputs, structs: position, data_type, row: 0, rest: None };
        return Ok(input.then(steps, layout, context));
    }
    let unnest = Unnest { outputs, array: position, elements: None, parents: Vec::new(), given: 0 };
    Ok(input.then(unnest, layout, context))
}

#[derive(Clone)]
struct Outputs {
    /// For each, the input column that it repeats; none for the element.
    sources: Vec<Option<usize>>,
    batch_rows: usize,
    /// The most rows at a time for the current input.
    limit: usize,
}

impl Outputs {
    fn start(&mut self, input: &Batch) {
        let repeated = self.sources.iter().flatten().map(|column| &input.columns[*column]);
        self.limit = self.batch_rows.min(repeatable_rows(repeated));
    }
}

/// Gives the values of each row's series, a batch at a time.
#[derive(Clone)]
struct SeriesWorker {
    outputs: Outputs,
    structs: usize,
    data_type: DataType,
    row: usize,
    /// What is left of that row's series, once it has been started.
    rest: Option<Series>,
}

impl Worker for SeriesWorker {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        self.outputs.start(input);
        (self.row, self.rest) = (0, None);
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let structs = input.columns[self.structs].to_array(scratch)?;
        let (mut values, mut parents) = (Vec::new(), Vec::new());
        while self.row < input.rows && values.len() < self.outputs.limit {
            let mut series =
                self.rest.take().map_or_else(|| Series::of_row(&structs, self.row), Ok)?;
            let room = self.outputs.limit - values.len();
            series.fill(&mut values, room);
            parents.resize(values.len(), self.row as u32);
            self.rest = Some(series).filter(|series| series.estimated_len() > 0);
            self.row += usize::from(self.rest.is_none());
        }
        let values =
            Vector::Integers(Integers::new(scratch, self.data_type.clone(), values.into(), None));
        let parents = Selection::List(Codes::new(scratch.isa, &parents[..], input.rows)?);
        let columns = self.outputs.sources.iter().map(|source| match source {
            Some(column) => parents.of(scratch, &input.columns[*column]),
            None => Ok(values.clone()),
        });
        out.fill(values.len(), columns)?;
        Ok(Flow::more_if(self.row < input.rows))
    }
}

#[derive(Clone)]
struct Unnest {
    outputs: Outputs,
    array: usize,
    /// The elements of all rows' arrays.
    elements: Option<Vector>,
    /// The row of each element, if some output needs it.
    parents: Vec<u32>,
    given: usize,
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
        self.elements = Some(match (vector, elements.as_primitive_opt()) {
            (Vector::CodedLists { dictionary, .. }, Some(keys)) => {
                Vector::from_keys(scratch, keys, dictionary.clone())?
            }
            _ => Vector::Plain(elements),
        });
        self.parents.clear();
        if self.outputs.sources.iter().any(Option::is_some) {
            for_elements(lists.offsets(), &mut self.parents, |row, _| row as u32);
        }
        self.outputs.start(input);
        self.given = 0;
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let Some(elements) = &self.elements else { return Ok(Flow::Done) };
        let rows = self.given..elements.len().min(self.given + self.outputs.limit);
        self.given = rows.end;
        let parents = Codes::new(
            scratch.isa,
            self.parents.get(rows.clone()).unwrap_or_default(),
            input.rows,
        )?;
        let columns = self.outputs.sources.iter().map(|source| match source {
            Some(column) => Selection::List(parents).of(scratch, &input.columns[*column]),
            None => Selection::Range(rows.clone()).of(scratch, elements),
        });
        out.fill(rows.len(), columns)?;
        Ok(Flow::more_if(rows.end < elements.len()))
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
    Ok(arrow_select::take::take(lists, &rows, None)?.as_list().clone())
}
