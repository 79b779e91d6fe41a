//! Types and layouts that other writers' Parquet and Arrow files have.

use std::fs::File;
use std::sync::Arc;

use arrow_array::types::Int16Type;
use arrow_array::*;
use arrow_buffer::Buffer;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{Microsecond, Second};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::data_type::{self as stored, ByteArrayType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnDescPtr;

use crate::Folder;
use crate::binary_files::{arrow_file, batch, numbers, parquet};
use crate::folders::{record, value};

/// A Parquet file of one value in the only leaf of `column`, with nothing of Arrow's in it.
fn foreign<T: stored::DataType>(column: &str, value: T::T) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {column} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Arc::default()).unwrap();
    let depth = file.schema_descr().column(0).max_def_level();
    let mut group = file.next_row_group().unwrap();
    let mut leaf = group.next_column().unwrap().unwrap();
    leaf.typed::<T>().write_batch(&[value], Some(&[depth]), Some(&[0])).unwrap();
    leaf.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn fixed(column: &str, bytes: &[u8]) -> Vec<u8> {
    foreign::<FixedLenByteArrayType>(column, bytes.to_vec().into())
}

/// Checks the column's text in the file, and again after `COPY` to each format that keeps types.
/// Gives the leaf that `COPY` wrote to Parquet.
#[track_caller]
fn check(name: &str, bytes: Vec<u8>, text: &str) -> ColumnDescPtr {
    let folder = Folder::new();
    folder.write(name, bytes).query(name, "COPY t TO 'c.parquet'; COPY t TO 'c.arrow'").ok();
    let data_type = folder.query(name, "DESCRIBE t").ok();
    for name in [name, "c.parquet", "c.arrow"] {
        let found = folder.query(name, "SELECT c::VARCHAR AS c FROM t").ok().replace('"', "");
        assert_eq!(found, format!("c\n{text}\n"), "{name}");
        assert_eq!(folder.query(name, "DESCRIBE t").ok(), data_type);
    }
    let copy = File::open(folder.0.path().join("c.parquet")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&copy).unwrap();
    footer.file_metadata().schema_descr().column(0)
}

#[track_caller]
fn check_array(array: ArrayRef, text: &str) -> ColumnDescPtr {
    check("t.arrow", arrow_file(&batch([("c", array)]), None), text)
}

#[test]
fn an_interval_keeps_its_three_parts() {
    let bytes = [14_u32, 3, 3_600_000_000].map(u32::to_le_bytes).concat();
    let file = fixed("optional fixed_len_byte_array(12) c (INTERVAL);", &bytes);
    let sum = Folder::new()
        .write("t.parquet", &file)
        .query("t.parquet", "SELECT DATE '2024-01-01' + c AS d FROM t");
    assert_eq!(sum.ok(), "d\n2025-04-14 16:00:00\n");
    let copy = check("t.parquet", file, "1 year 2 months 3 days 1000:00:00");
    assert_eq!(copy.converted_type(), ConvertedType::INTERVAL);
    let nested = fixed("repeated fixed_len_byte_array(12) c (INTERVAL);", &bytes);
    check("t.parquet", nested, "['1 year 2 months 3 days 1000:00:00']");
    check_array(Arc::new(IntervalYearMonthArray::from(vec![14])), "1 year 2 months");

    let negative = IntervalDayTimeArray::from(vec![types::IntervalDayTime::new(-1, -1000)]);
    let file = parquet(&batch([("c", Arc::new(negative))]), WriterProperties::builder());
    assert_eq!(
        Folder::new().write("t.parquet", file).query("t.parquet", "FROM t").ok(),
        "c\n-1 day -00:00:01\n"
    );
}

#[test]
fn an_int96_keeps_its_year_at_any_depth() {
    let last_day = Int96::from(vec![0, 0, 5_373_484]);
    for (column, text) in [
        ("optional int96 c;", "9999-12-31 00:00:00"),
        ("repeated int96 c;", "['9999-12-31 00:00:00']"),
        ("optional group c { repeated int96 t; }", "{'t': ['9999-12-31 00:00:00']}"),
    ] {
        check("t.parquet", foreign::<Int96Type>(column, last_day), text);
    }
}

#[test]
fn bytes_are_a_uuid_or_text_only_if_the_file_says_so() {
    let (bytes, uuid) = (b"0123456789abcde\xff", "30313233-3435-3637-3839-6162636465ff");
    let copy =
        check("t.parquet", fixed("optional fixed_len_byte_array(16) c (UUID);", bytes), uuid);
    assert_eq!(copy.logical_type_ref(), Some(&LogicalType::Uuid));
    let list = fixed("repeated fixed_len_byte_array(16) c (UUID);", bytes);
    assert_eq!(
        check("t.parquet", list, &format!("[{uuid}]")).logical_type_ref(),
        Some(&LogicalType::Uuid)
    );
    let plain = fixed("optional fixed_len_byte_array(16) c;", bytes);
    assert_eq!(check("t.parquet", plain, r"0123456789abcde\xFF").logical_type_ref(), None);
    check_array(value("oak's \\", Binary), r"oak\x27s \x5C");

    let text = |annotation, bytes: &[u8]| {
        foreign::<ByteArrayType>(
            &format!("optional binary c ({annotation});"),
            bytes.to_vec().into(),
        )
    };
    check("t.parquet", text("ENUM", "é".as_bytes()), "é");
    Folder::new()
        .write("t.parquet", text("JSON", b"\xff"))
        .query("t.parquet", "FROM t")
        .fails_with(&["UTF-8"]);
}

#[test]
fn seconds_are_written_to_parquet_as_times() {
    let time = check_array(value("10:00:01", Time32(Second)), "10:00:01");
    assert_eq!(time.logical_type_ref(), Some(&LogicalType::time(false, TimeUnit::MICROS)));
    let list = value("2024-01-31T10:00:01", DataType::new_list(Timestamp(Second, None), true));
    let stamp = check_array(list, "['2024-01-31 10:00:01']");
    assert_eq!(stamp.logical_type_ref(), Some(&LogicalType::timestamp(false, TimeUnit::MILLIS)));
}

#[test]
fn an_infinite_date_is_refused() {
    let date: ArrayRef = Arc::new(Date32Array::from(vec![i32::MAX]));
    let time = Arc::new(TimestampMicrosecondArray::from(vec![-i64::MAX]));
    for array in [date.clone(), time, record([("inner", date)])] {
        let file = parquet(&batch([("c", array)]), WriterProperties::builder());
        let run = Folder::new().write("t.parquet", file).query("t.parquet", "FROM t");
        run.fails_with(&["t.parquet", "\"c\"", "infinity"]);
    }
    let last = || batch([("c", Arc::new(TimestampNanosecondArray::from(vec![i64::MAX])))]);
    check(
        "t.parquet",
        parquet(&last(), WriterProperties::builder()),
        "2262-04-11 23:47:16.854775807",
    );
    let from_duckdb = parquet(&last(), WriterProperties::builder().set_created_by("DuckDB".into()));
    Folder::new()
        .write("t.parquet", from_duckdb)
        .query("t.parquet", "FROM t")
        .fails_with(&["infinity"]);
}

#[test]
fn a_decimals_point_may_lie_outside_its_digits() {
    let decimal = |data_type| Arc::new(Decimal128Array::from(vec![12]).with_data_type(data_type));
    check_array(decimal(Decimal128(3, -2)), "1200");
    check_array(decimal(Decimal128(38, -2)), "1200");
    check_array(decimal(Decimal128(2, 4)), ".0012");
}

#[test]
fn row_groups_count_the_rows_whatever_the_footer_says() {
    let mut file = parquet(&batch([("c", numbers([7]))]), WriterProperties::builder());
    let length = u32::from_le_bytes(file[file.len() - 8..][..4].try_into().unwrap()) as usize;
    let footer = file.split_off(file.len() - 8 - length);
    let footer = ParquetMetaDataReader::decode_metadata(&footer[..length]).unwrap();
    let schema = footer.file_metadata().schema_descr_ptr();
    let empty = FileMetaData::new(1, 0, None, None, schema, None);
    let footer = ParquetMetaData::new(empty, footer.row_groups().to_vec());
    let start = file.len();
    ParquetMetaDataWriter::new(&mut file, &footer).finish().unwrap();
    // The writer counts the rows itself. Field 3 is the count, and 4 the list of row groups.
    let count = file[start..].windows(4).position(|bytes| bytes == [0x16, 2, 0x19, 0x1c]).unwrap();
    file[start + count + 1] = 0;
    check("t.parquet", file, "7");
}

#[test]
fn short_run_ends_may_fill_a_segment() {
    let runs = RunArray::<Int16Type>::try_new(
        &vec![10_000, 30_000].into(),
        &StringArray::from(vec![Some("a"), None]),
    );
    let runs: ArrayRef = Arc::new(runs.unwrap());
    let rows = batch([("c", runs.clone()), ("nested", record([("c", runs)]))]);
    let folder = Folder::new();
    (0..5).for_each(|n| _ = folder.write(&format!("t/{n}.arrow"), arrow_file(&rows, None)));
    let counts = folder
        .query("t", "SELECT c, nested::VARCHAR AS s, count(*) AS n FROM t GROUP BY ALL ORDER BY n");
    assert_eq!(counts.ok(), "c,s,n\na,{'c': a},50000\n,{'c': NULL},100000\n");
}

#[test]
fn values_of_no_width_survive_an_outer_join() {
    let bytes = FixedSizeBinaryArray::try_new_with_len(0, Buffer::from(&[0_u8; 0]), None, 2);
    let bytes: ArrayRef = Arc::new(bytes.unwrap());
    let item = Arc::new(arrow_schema::Field::new("item", Int64, true));
    let lists =
        Arc::new(FixedSizeListArray::try_new_with_length(item, 0, numbers([]), None, 2).unwrap());
    let rows = batch([
        ("n", numbers([1, 2])),
        ("b", bytes.clone()),
        ("l", lists),
        ("r", record([("b", bytes)])),
    ]);
    let sql = "SELECT a.n, z.b, z.l, z.r FROM t a LEFT JOIN t z ON a.n = z.n + 1 ORDER BY 1";
    let joined = Folder::new().write("t.arrow", arrow_file(&rows, None)).query("t.arrow", sql);
    assert_eq!(joined.ok(), "n,b,l,r\n1,,,\n2,\"\",[],{'b': ''}\n");
}

#[test]
fn json_spells_what_it_lacks_as_text_at_any_depth() {
    let parts = [
        ("b", value("oak", Binary)),
        ("f", value("NaN", Float64)),
        ("t", value("10:00:01.5", Time64(Microsecond))),
    ];
    let folder = Folder::new();
    folder.write("t.arrow", arrow_file(&batch([("c", record(parts))]), None));
    let json = folder.run(&["--table=t=t.arrow", "--format=json", "-c", "FROM t"]);
    assert_eq!(json.ok(), "[{\"c\":{\"b\":\"oak\",\"f\":\"nan\",\"t\":\"10:00:01.5\"}}]\n");
}
