//! Nothing that is written holds bytes of rows outside the result.

use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use itertools::{Itertools, iproduct};
use sigla::{Database, OutputFormat};

use crate::support::*;

const FORMATS: [OutputFormat; 3] =
    [OutputFormat::ARROW_STREAM, OutputFormat::ARROW_FILE, OutputFormat::CSV];

fn has(bytes: &[u8], word: &str) -> bool {
    bytes.windows(word.len()).any(|window| window == word.as_bytes())
}

/// Rows of tenant 1 say `public`, and the others `hidden`, in every kind of column.
fn tenants(rows: i64) -> RecordBatch {
    let word = |id: i64| if id % 10 == 0 { "hidden" } else { "public" };
    let long =
        strings((0..rows).map(|id| format!("{} and too long to be inlined {}", word(id), id % 50)));
    let number = |id| {
        i64::from_le_bytes(format!("{}{:02}", word(id), id % 97).as_bytes().try_into().unwrap())
    };
    let item = Arc::new(Field::new_list_field(long.data_type().clone(), true));
    let lists: ArrayRef = Arc::new(ListArray::new(
        item,
        OffsetBuffer::from_lengths(vec![1; rows as usize]),
        long.clone(),
        None,
    ));
    batch([
        ("id", integers(0..rows)),
        ("tenant", integers((0..rows).map(|id| i64::from(id % 10 != 0)))),
        ("long", long.clone()),
        ("short", strings((0..rows).map(word))),
        ("number", integers((0..rows).map(number))),
        ("bytes", arrow_cast::cast(&long, &DataType::BinaryView).unwrap()),
        ("lists", lists.clone()),
        ("parts", Arc::new(StructArray::from(batch([("long", long), ("lists", lists)])))),
    ])
}

#[test]
fn output_has_no_filtered_deleted_or_masked_value() {
    let masked = ["long", "short", "number", "bytes", "lists", "parts"]
        .map(|column| format!("CASE WHEN tenant = 1 THEN {column} END"));
    let queries = [
        "SELECT * FROM t WHERE tenant = 1".to_owned(),
        "SELECT * FROM t LIMIT 9 OFFSET 1".to_owned(),
        "SELECT * FROM t WHERE id = 7".to_owned(),
        "FROM pruned".to_owned(),
        "SELECT z.* FROM t a LEFT JOIN t z ON a.id = z.id AND a.tenant = 1".to_owned(),
        "SELECT nullif(short, 'hidden') AS s FROM t".to_owned(),
        format!("SELECT {} FROM t", masked.join(", ")),
    ];
    for (rows, threshold) in [(100, 65_535), (5_000, 65_535), (5_000, 1)] {
        let database = Database::builder().low_cardinality_threshold(threshold).build().unwrap();
        create(&database, &["id"], vec![tenants(rows)]);
        let (table, key) = (tenants(rows), sigla::TableOptions::default().primary_key(["id"]));
        database.create_table("pruned", &table.schema(), [table], &key).unwrap();
        let mut session = database.session();
        run(&mut session, "DELETE FROM pruned WHERE tenant = 0");
        for (query, keeps_dictionaries) in iproduct!(&queries, [false, true]) {
            session.set("keep_dictionaries", keeps_dictionaries).unwrap();
            let result = session.execute(query).unwrap();
            for format in FORMATS {
                let mut bytes = Vec::new();
                format.write(&mut bytes, &result.schema, result.batches.clone()).unwrap();
                assert!(has(&bytes, "public") && !has(&bytes, "hidden"), "{format:?}: {query}");
            }
        }
    }
}

#[test]
fn equal_rows_give_equal_bytes_whatever_their_buffers_hold() {
    let written = |others: bool| {
        let flags =
            BooleanArray::from(vec![Some(true), None, Some(others), others.then_some(true)]);
        let mut bytes = Vec::new();
        let rows = batch([("flag", Arc::new(flags))]).slice(0, 2);
        OutputFormat::ARROW_STREAM.write(&mut bytes, &rows.schema(), [rows]).unwrap();
        bytes
    };
    assert_eq!(written(true), written(false));
}

#[test]
fn a_string_that_rows_share_is_written_once() {
    let one = StringViewArray::from(vec!["long ".repeat(2000)]);
    let all = arrow_select::take::take(&one, &UInt32Array::from(vec![0; 1000]), None).unwrap();
    let (rows, mut bytes) = (batch([("s", all)]), Vec::new());
    OutputFormat::ARROW_STREAM.write(&mut bytes, &rows.schema(), [rows.clone()]).unwrap();
    assert!(bytes.len() < 50_000, "{}", bytes.len());
    let read = arrow_ipc::reader::StreamReader::try_new(&bytes[..], None).unwrap();
    assert_eq!(read.map(Result::unwrap).collect_vec(), [rows]);
}
