//! Reading a source in chunks, each of which is filtered whole before any other column is read.
//!
//! A split's zone maps may rule it out unread. Otherwise the filter asks for one column at a time,
//! and narrows a mask. The other columns are read only if a row is left, and only the rows that
//! passed are copied into batches. This is late materialization, and it serves tables, files and a
//! host's sources alike.

use std::sync::{Arc, OnceLock};
use std::task::{self, Poll, ready};

use parking_lot::Mutex;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::expr::{Expr, Op};
use sigla_planner::{ColumnId, Scalar, TableDefinition, Value, logical, types};

use super::filter::{Condition, Conjunction, RuntimeFilter, Selector, Verdict};
use super::graph::Node;
use super::{Tables, decode, limit};
use crate::exec::{Context, Field, Flow, Layout, Morsel, Reservation, Source, Stream};
use crate::source::{
    ColumnRequest, GlobalDictionary, Importer, Pushdown, ScanRequest, Split, Splits,
};
use crate::vector::{Batch, ColumnData, Entry, Vector, ZoneMap};
use crate::{Error, Result};

/// An aggregate takes longer batches of rows that are narrower than this many bytes. Otherwise it
/// would take as long to start on a batch of one-byte codes as to count them.
const AGGREGATED_ROW_BYTES: usize = 4;

pub(super) fn stream(
    scan: &logical::Scan,
    node: &Node,
    filters: Vec<RuntimeFilter>,
    tables: &dyn Tables,
    context: &Context,
) -> Result<Stream> {
    let source = tables.source(&scan.table)?;
    let columns = scan.columns.iter().map(|(_, origin)| {
        let dictionary = source.dictionary(*origin)?;
        Ok(Column { origin: *origin, dictionary, importer: OnceLock::new() })
    });
    let (columns, is_resident) = (columns.collect::<Result<Vec<_>>>()?, source.is_resident());
    let fields = scan.columns.iter().zip(&columns).map(|((column, _), own)| {
        let domain = own.dictionary.as_ref().map(|it| it.domain.clone());
        let is_open = domain.is_none() && types::is_integer_like(&column.data_type);
        let range = is_open.then(|| source.statistics(own.origin).range).flatten();
        let integer = |end| Entry::of(end)?.integer();
        let expected = range.as_ref().and_then(|(a, b)| integer(a).zip(integer(b)));
        let expected = expected.filter(|(least, greatest)| least <= greatest);
        Field { column: column.clone(), domain, is_resident, expected }
    });
    let layout = Layout::new(fields, source.rows().unwrap_or(node.estimated_rows));
    for (field, column) in layout.fields().iter().zip(&columns) {
        let is_hosts = column.dictionary.as_ref().is_some_and(GlobalDictionary::is_declared);
        if is_hosts && !field.data_type().is_string() {
            return Err(misfit(&scan.table, field, "a global dictionary of strings"));
        }
    }

    let order =
        filters.iter().filter(|it| it.is_of_column()).find_map(|filter| match &filter.condition {
            Condition::Cutoff(cutoff) => {
                Some((layout.find(filter.columns[0].id)?, cutoff.first_key()))
            }
            Condition::Keys(_) | Condition::Predicate(_) => None,
        });
    let limit =
        node.consumer.limit.as_ref().filter(|_| scan.predicates.is_empty() && filters.is_empty());
    let limit = limit.map(|limit| limit::range(limit, context)).transpose()?;
    let output = layout.positions_of(&node.output)?;
    let widths =
        output.iter().map(|at| Some(layout.fields()[*at].domain.as_ref()?.bits().div_ceil(8)));
    let row_bytes = widths.sum::<Option<u32>>().filter(|_| node.consumer.is_aggregate);
    let batches = row_bytes.map_or(1, |bytes| AGGREGATED_ROW_BYTES / bytes.max(1) as usize).max(1);
    let shared = Arc::new(Shared {
        filter: Conjunction::new(&scan.predicates, &filters, &layout, context)?,
        output,
        batch_rows: batches * context.batch_rows,
        table: scan.table.clone(),
        predicates: scan.predicates.clone(),
        filters,
        columns,
        layout,
        idle: Mutex::default(),
        context: context.clone(),
    });
    let splits = source.scan(&ScanRequest {
        columns: scan.columns.iter().map(|it| it.1).collect(),
        origins: scan.columns.iter().map(|it| Some(it.1)).collect(),
        pushdown: shared.clone(),
        order,
        limit: limit.map(|rows| rows.end).filter(|end| *end < usize::MAX),
        is_streamed: node.consumer.is_streamed,
        context: context.clone(),
    })?;
    let layout = shared.layout.pick(&shared.output).with_rows(node.estimated_rows);
    decode::stream(
        Stream::new(Scan { splits, shared }, layout, context),
        node.output.iter().filter(|it| it.dictionary.is_none()).map(|it| it.column.id),
        context,
    )
}

fn misfit(table: &TableDefinition, field: &Field, given: &str) -> Error {
    let (table, column, wanted) = (&table.name, &field.column.name, types::name(field.data_type()));
    Error::bind(format!(
        "column \"{column}\" of table \"{table}\" is {wanted}, but its source gives {given}"
    ))
}

struct Scan {
    splits: Box<dyn Splits>,
    shared: Arc<Shared>,
}

struct Shared {
    table: Arc<TableDefinition>,
    columns: Vec<Column>,
    layout: Layout,
    /// Positions in `columns`.
    output: Vec<usize>,
    batch_rows: usize,
    predicates: Vec<Expr>,
    filters: Vec<RuntimeFilter>,
    /// Both of those as tests.
    filter: Conjunction,
    /// A job takes one for each split, and so tends to get back the one that it has just put here.
    idle: Mutex<Vec<Reader>>,
    context: Context,
}

struct Column {
    /// Its position in the source.
    origin: usize,
    dictionary: Option<GlobalDictionary>,
    /// Made when the source first gives an Arrow array.
    importer: OnceLock<Box<Importer>>,
}

/// What outlasts a split: the filter with all that it has learnt, and memory.
struct Reader {
    filter: Conjunction,
    selector: Selector,
    /// The chunk's columns. One that has not been read yet is stood in for by another.
    rows: Batch,
    are_read: Vec<bool>,
    /// For the chunk's columns, where they are much larger than the arrays that they came from.
    memory: Reservation,
}

struct SplitScan {
    shared: Arc<Shared>,
    split: Box<dyn Split>,
    /// None before the first poll.
    reader: Option<Reader>,
    phase: Phase,
}

/// What is next to do with the current chunk.
#[derive(PartialEq)]
enum Phase {
    Open,
    Filter,
    Give,
    Advance,
}

impl Source for Scan {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let scan = |split| {
            let shared = self.shared.clone();
            Box::new(SplitScan { shared, split, reader: None, phase: Phase::Open }) as _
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
        let (shared, split) = (&*self.shared, &mut *self.split);
        let reader = self.reader.get_or_insert_with(|| shared.reader());
        if self.phase == Phase::Advance {
            return self.advance(cx);
        }
        if self.phase == Phase::Open {
            shared.open(reader, split)?;
            self.phase = Phase::Filter;
        }
        let Reader { filter, selector, rows, are_read, memory } = reader;
        let mut read = |wanted: &[usize], rows: &mut Batch, mask: &Mask| {
            for position in wanted {
                if !are_read[*position] {
                    let column = shared.columns[*position].origin;
                    let request = ColumnRequest { column, rows: mask, scratch };
                    let vector = shared.accept(
                        *position,
                        ready!(split.poll_column(cx, &request))?,
                        &request,
                        memory,
                    )?;
                    if rows.columns.is_empty() {
                        rows.columns.resize(are_read.len(), vector.clone());
                    }
                    (rows.columns[*position], are_read[*position]) = (vector, true);
                }
            }
            Poll::Ready(Result::<()>::Ok(()))
        };
        if self.phase == Phase::Filter {
            while let Some(wanted) = filter.next_columns() {
                ready!(read(wanted, rows, &selector.mask))?;
                if filter.run_next(rows, &mut selector.mask, scratch, &shared.context)?
                    == Flow::More
                {
                    return Poll::Ready(Ok(Flow::More));
                }
            }
            if selector.start(scratch.isa)? == 0 {
                return self.advance(cx);
            }
            ready!(read(&shared.output, rows, &selector.mask))?;
            self.phase = Phase::Give;
        }
        if selector.next((rows, &shared.output), shared.batch_rows, out, scratch)? == Flow::Done
            && let Poll::Ready(flow) = self.advance(cx)
        {
            return Poll::Ready(flow);
        }
        Poll::Ready(Ok(Flow::More))
    }
}

impl SplitScan {
    fn advance(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Flow>> {
        // The next chunk can then use the same buffers.
        if let Some(reader) = &mut self.reader {
            reader.rows.clear();
            reader.memory.resize(0)?;
        }
        self.phase = Phase::Advance;
        let has_more = ready!(self.split.poll_advance(cx))?;
        if has_more {
            self.phase = Phase::Open;
        }
        Poll::Ready(Ok(Flow::more_if(has_more)))
    }
}

impl Shared {
    fn reader(&self) -> Reader {
        let idle = self.idle.lock().pop();
        idle.unwrap_or_else(|| {
            let (selector, rows, are_read) = Default::default();
            let memory = self.context.reservation();
            Reader { filter: self.filter.clone(), selector, rows, are_read, memory }
        })
    }

    /// Lends out the filter of a reader that is not at work.
    fn with_filter<T>(&self, test: impl FnOnce(&mut Conjunction) -> Result<T>) -> Result<T> {
        let mut reader = self.reader();
        test(&mut reader.filter).inspect(|_| self.idle.lock().push(reader))
    }

    fn open(&self, reader: &mut Reader, split: &dyn Split) -> Result<()> {
        let zone_maps = |at: usize| self.fitting(at, split.zone_map(self.columns[at].origin)?);
        let verdict = reader.filter.verdict(&zone_maps, &self.context)?;
        reader.rows.rows = if verdict == Verdict::NoRow { 0 } else { split.rows() };
        reader.selector.mask.reset(reader.rows.rows);
        if reader.rows.rows > 0 {
            split.keep_live(&mut reader.selector.mask);
        }
        if reader.selector.mask.len() != reader.rows.rows {
            return Err(Error::Misuse("a split changed the length of its mask"));
        }
        reader.filter.start(reader.selector.mask.recount(self.context.isa));
        reader.are_read.clear();
        reader.are_read.resize(self.columns.len(), false);
        Ok(())
    }

    /// Values of another type would be compared as if they had the column's.
    fn fitting<'a>(&self, column: usize, zone_map: &'a ZoneMap) -> Option<&'a ZoneMap> {
        let wanted = self.layout.fields()[column].data_type();
        let mut ends = zone_map.range.iter().flat_map(|(least, greatest)| [least, greatest]);
        let has_order = |end: &Scalar| !matches!(end.value(), Value::Null | Value::Other(_));
        ends.all(|end| has_order(end) && end.data_type() == wanted).then_some(zone_map)
    }

    /// The vector for what the source gave, if that is what it was asked for.
    fn accept(
        &self,
        at: usize,
        data: ColumnData,
        request: &ColumnRequest<'_>,
        memory: &mut Reservation,
    ) -> Result<Vector> {
        let (Column { origin, dictionary, importer }, field) =
            (&self.columns[at], &self.layout.fields()[at]);
        let (given, wanted) = (data.vector.len(), request.rows.len());
        if given != wanted {
            return Err(misfit(&self.table, field, &format!("{given} values for {wanted} rows")));
        }
        let is_declared = dictionary.as_ref().is_some_and(GlobalDictionary::is_declared);
        let array = match data.vector {
            Vector::Plain(array) if data.is_foreign => array,
            own if !own.has_type(field.data_type()) => {
                return Err(misfit(&self.table, field, "a column of another type"));
            }
            own if is_declared => own.to_array(request.scratch)?,
            own => return Ok(own),
        };
        let field = self.table.schema.field(*origin);
        let new = || Box::new(Importer::new(&self.table.name, field, dictionary.clone()));
        importer.get_or_init(new).import(&array, memory, request.scratch)
    }
}

impl Pushdown for Shared {
    fn conditions(&self) -> Result<Vec<Expr>> {
        let mut rest = Vec::new();
        for predicate in self.predicates.iter().filter(|it| it.is_movable()) {
            rest.push(predicate.with_parameters(&self.context.parameters)?);
        }
        for filter in &self.filters {
            rest.extend(filter.to_expr(&self.layout, self.context.isa)?);
        }
        let mut conditions = Vec::new();
        // The planner's marks mean nothing to a source.
        rest.retain(|it| !it.any(&mut |part| part.op == Op::Early));
        while let Some(mut condition) = rest.pop().map(Expr::unmapped) {
            if condition.op == Op::And {
                rest.append(&mut condition.args);
                continue;
            }
            condition
                .rename_columns(&|id| self.layout.find(id).map_or(id, |at| ColumnId(at as u32)));
            conditions.push(condition);
        }
        conditions.reverse();
        Ok(conditions)
    }

    fn tested(&self) -> Vec<usize> {
        self.filter.columns().collect()
    }

    fn may_match<'a>(&self, zone_maps: &dyn Fn(usize) -> Option<&'a ZoneMap>) -> Result<bool> {
        let zone_maps = |at| self.fitting(at, zone_maps(at)?);
        self.with_filter(|filter| Ok(filter.verdict(&zone_maps, &self.context)? != Verdict::NoRow))
    }

    fn admits_any(&self, column: usize, values: &Vector) -> Result<bool> {
        self.with_filter(|filter| filter.admits_any(column, values, &self.context))
    }
}

impl Drop for SplitScan {
    fn drop(&mut self) {
        // A test that stopped halfway would go on with the next split's rows.
        if let Some(reader) = self.reader.take().filter(|_| self.phase == Phase::Advance) {
            self.shared.idle.lock().push(reader);
        }
    }
}
