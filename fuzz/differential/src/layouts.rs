//! Arrow has many ways to lay out one column, and none may change an answer.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::NullBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat;
use arrow_select::take::take;
use itertools::Itertools;
use sigla::{Database, Input, Isa, Session, TableOptions};

use crate::answer::Answer;
use crate::data::{self, Kind};
use crate::{Random, Result};

/// Each has a total order. `t` is the column in disguise, and `plain` the same as it was drawn.
const QUERIES: [&str; 7] = [
    "SELECT id, c FROM t WHERE c IS NOT NULL AND id % 3 > 0 ORDER BY id",
    "SELECT count(*), min(id) FROM t GROUP BY c ORDER BY 2",
    "SELECT count(c), count(DISTINCT c), min(c), max(c) FROM t",
    "SELECT id FROM t ORDER BY c DESC NULLS FIRST, id LIMIT 9",
    "SELECT count(*), sum(t.id) FROM t JOIN plain USING (c)",
    "SELECT id, upper(coalesce(c::VARCHAR, 'none')) FROM t ORDER BY id",
    "SELECT e, count(*) FROM t, UNNEST(c) AS u(e) GROUP BY e ORDER BY e",
];

/// Gives a column to sigla in batches of random layouts, as a table and as an input. Its values
/// must come back, and a query must answer as it does for the plain layout.
pub fn check_layouts(random: &Random) -> Result<()> {
    let rows = random.pick(&[0, 1, 7, 64, 65, 300]);
    let column = column(random, rows)?;
    let (plain, chunk) = (numbered(0, column.clone())?, random.below(rows + 1).max(rows / 8) + 1);
    let disguised = (0..rows.max(1)).step_by(chunk).map(|start| {
        numbered(start, disguise(random, &column.slice(start, chunk.min(rows - start)))?)
    });
    let batches: Vec<_> = disguised.try_collect()?;

    let builder = Database::builder()
        .threads(1)
        .isa(random.pick(&Isa::available().collect_vec()))
        .segment_rows(random.pick(&[7, 64, 1024]))
        .batch_rows(random.pick(&[5, 8192]))
        .low_cardinality_threshold(random.pick(&[4, 65_535]));
    let (database, schema, options) =
        (builder.build()?, batches[0].schema(), TableOptions::default());
    database.create_table("plain", &plain.schema(), [plain.clone()], &options)?;
    let (mut session, mut reference) = (database.session(), database.session());
    reference.set("cbo_enable_low_cardinality_optimize", false)?;
    session.set("keep_dictionaries", random.percent(50))?;
    let is_input = random.percent(50);
    if !is_input {
        database.create_table("t", &schema, batches.clone(), &options)?;
    }
    let ask = |query: &str| {
        let input = is_input.then(|| Input::new("t", &schema, batches.clone()));
        streamed(&session, query, input.transpose()?)
    };

    let given = Answer::new(plain.schema_ref(), std::slice::from_ref(&plain), 2)?;
    agree("the rows", Ok(given), ask("SELECT * FROM t ORDER BY id"))?;
    let query = random.pick(&QUERIES);
    let on_plain = format!("WITH t AS (SELECT * FROM plain) {query}");
    agree(query, streamed(&reference, &on_plain, None), ask(query))
}

fn streamed(session: &Session, query: &str, input: Option<Input>) -> Result<Answer> {
    let stream = session.stream(query, input.into_iter().collect())?;
    let schema = stream.schema();
    Answer::new(&schema, &stream.collect::<sigla::Result<Vec<_>>>()?, schema.fields().len())
}

/// Some queries do not suit the column's type, and must then fail for every layout.
fn agree(what: &str, expected: Result<Answer>, found: Result<Answer>) -> Result<()> {
    let [expected, found] = [expected, found].map(|answer| answer.map(|rows| rows.to_string()));
    match (&expected, &found) {
        (Ok(expected), Ok(found)) if expected == found => Ok(()),
        (Err(_), Err(_)) => Ok(()),
        _ => Err(format!("{what}: {expected:?} against {found:?}").into()),
    }
}

fn numbered(start: usize, column: ArrayRef) -> Result<RecordBatch> {
    let ids = Arc::new(Int64Array::from_iter_values((start as i64..).take(column.len())));
    Ok(RecordBatch::try_from_iter_with_nullable([("id", ids as _, false), ("c", column, true)])?)
}

/// Values of one of SQL's types, or of a type that sigla only carries.
fn column(random: &Random, rows: usize) -> Result<ArrayRef> {
    use DataType::*;
    let kind = random.pick(&Kind::WEIGHTED);
    let (values, _) = data::column(&random.fork(), kind, rows)?;
    if random.percent(75) {
        return Ok(values);
    }
    Ok(match kind {
        Kind::Decimal => cast(&values, &Decimal256(60, 4))?,
        Kind::Integer => cast(&values, &DataType::new_list(values.data_type().clone(), true))?,
        Kind::Boolean => Arc::new(NullArray::new(rows)),
        _ => {
            let field = Field::new("inner", values.data_type().clone(), true);
            Arc::new(StructArray::try_new(vec![field].into(), vec![values], None)?)
        }
    })
}

/// The same values, as a slice of an array of another layout.
fn disguise(random: &Random, plain: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    #[expect(clippy::disallowed_methods, reason = "the rows are made as a host would make them")]
    let padded = concat(&[plain, plain, plain])?;
    let relaid: ArrayRef = match plain.data_type() {
        Utf8 => cast(&padded, &random.pick(&[Utf8, LargeUtf8, Utf8View]))?,
        List(field) if field.data_type() == &Utf8 => {
            let (_, offsets, elements, nulls) = padded.as_list::<i32>().clone().into_parts();
            let elements = disguise(random, &elements)?;
            let field = Arc::new(Field::new("element", elements.data_type().clone(), true));
            let lists = ListArray::try_new(field.clone(), offsets, elements, nulls)?;
            cast(&lists, &random.pick(&[List(field.clone()), LargeList(field)]))?
        }
        Binary | LargeBinary | BinaryView => {
            cast(&padded, &random.pick(&[Binary, LargeBinary, BinaryView]))?
        }
        Struct(parts) => {
            let inner = disguise(random, padded.as_struct().column(0))?;
            let field = Field::new(parts[0].name(), inner.data_type().clone(), true);
            Arc::new(StructArray::try_new(vec![field].into(), vec![inner], None)?)
        }
        _ => padded,
    };
    let can_be_keyed = !plain.data_type().is_nested() && plain.data_type() != &Null;
    let all = if can_be_keyed && random.percent(60) { keyed(random, &relaid)? } else { relaid };
    Ok(all.slice(plain.len(), plain.len()))
}

/// A dictionary array whose values are shuffled, repeated and partly unused. A NULL is a key or a
/// value, and any number lies under a NULL key.
fn keyed(random: &Random, values: &ArrayRef) -> Result<ArrayRef> {
    let (bulk, mut order) = (random.fork(), (0..values.len() as u32).collect_vec());
    bulk.shuffle(&mut order);
    let is_valid: NullBuffer =
        (0..values.len()).map(|row| values.is_valid(row) || bulk.percent(50)).collect();
    let mut keys = vec![i32::MAX; values.len()];
    for (key, row) in (0..).zip(&order).filter(|(_, row)| is_valid.is_valid(**row as usize)) {
        keys[*row as usize] = key;
    }
    let dictionary = take(values, &UInt32Array::from(order), None)?;
    let array = DictionaryArray::try_new(Int32Array::new(keys.into(), Some(is_valid)), dictionary)?;

    use DataType::*;
    let key_types = [Int32, Int32, Int64, UInt32, UInt64, Int16, UInt16, Int8, UInt8];
    let key_type = random.pick(&key_types[..if values.len() < 128 { 9 } else { 7 }]);
    Ok(cast(&array, &Dictionary(key_type.into(), values.data_type().clone().into()))?)
}
