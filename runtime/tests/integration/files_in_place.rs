//! Files as tables, in SQL and from the plan builder.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_array::RecordBatch;
use itertools::Itertools;
use sigla::planner::builder::{AggregateCall, PlanBuilder};
use sigla::planner::{FileFormat, Files};
use sigla::{ArrowTable, Database, Error, LoadOptions, MemoryLimit, Session};
use tempfile::TempDir;

use crate::support::{assert_fails, batch, integers, keyed, rows_text, run, strings, text};

/// A session that may read files, and a folder for them, for which `@` stands in SQL.
struct Place {
    folder: TempDir,
    database: Database,
    session: Session,
}

impl Place {
    fn new() -> Self {
        let database = Database::builder().threads(2).build().unwrap();
        let mut session = database.session();
        session.set_file_access(true);
        Self { folder: TempDir::new().unwrap(), database, session }
    }

    fn sql(&self, sql: &str) -> String {
        sql.replace('@', self.folder.path().to_str().unwrap())
    }

    /// The file is a minute old, as one that may be remembered is.
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    }

    fn copy(&mut self, query: &str, name: &str) {
        self.write(name, "");
        self.run(&format!("COPY ({query}) TO '@/{name}'"));
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> String {
        let script = self.sql(script);
        run(&mut self.session, &script).replace(self.folder.path().to_str().unwrap(), "@")
    }

    #[track_caller]
    fn fails(&mut self, sql: &str, cause: &str) {
        let (sql, cause) = (self.sql(sql), self.sql(cause));
        assert_fails(self.session.execute(&sql), &cause);
    }

    fn columns(&mut self, from: &str) -> String {
        self.run(&format!("DESCRIBE SELECT * FROM {from}")).replace(" YES NULL", "")
    }

    /// A figure of a query's scans.
    fn count(&mut self, query: &str, name: &str) -> u64 {
        let plan = self.run(&format!("EXPLAIN ANALYZE {query}"));
        let values =
            plan.split([' ', ',']).filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        values.map(|value| value.parse::<u64>().unwrap()).sum()
    }
}

const FORMATS: [&str; 4] = ["parquet", "csv", "arrow", "arrows"];

#[test]
fn a_path_is_a_table_in_every_format() {
    let mut place = Place::new();
    for format in FORMATS {
        let name = format!("sales.{format}");
        place.copy("FROM (VALUES ('Oslo', 10), ('Lima', 7), ('Oslo', NULL)) v(city, n)", &name);
        let sql = format!("SELECT sales.city, sum(n) FROM '@/{name}' GROUP BY 1 ORDER BY 1");
        assert_eq!(place.run(&sql), "Lima 7, Oslo 10");
        let sql = format!("SELECT count(*) FROM '@/{name}' a JOIN \"@/{name}\" b USING (city)");
        assert_eq!(place.run(&sql), "5");
        assert_eq!(place.run(&format!("SELECT count(*) FROM '@/{name}'")), "3");
        assert!(place.run(&format!("DESCRIBE '@/{name}'")).starts_with("city VARCHAR"));
        let sql = format!("CREATE OR REPLACE TABLE t AS FROM '@/{name}'; SELECT max(n) FROM t");
        assert_eq!(place.run(&sql), "10");
    }
    assert_eq!(place.run("SELECT min(n) FROM read_parquet('@/sales' || '.parquet')"), "7");
    assert_eq!(
        place.run("SELECT min(n) FROM read_arrow(['@/sales.arrow', '@/sales.arrows'])"),
        "7"
    );
    place.fails("FROM read_parquet('@/sales.csv')", "sales.csv: it is truncated or corrupt");
    place.fails("FROM '@/none.csv'", "@/none.csv");
    place.fails("FROM '@/sales.*'", "its format is not that of");
    place.fails("INSERT INTO '@/sales.csv' VALUES ('Kyiv', 1)", "is a path");
}

#[test]
fn a_view_of_a_file_has_the_plan_of_the_file() {
    let mut place = Place::new();
    place.copy("SELECT 'a' AS k, 1 AS n, 2 AS unused", "t.parquet");
    place.run("CREATE VIEW t AS SELECT * FROM '@/t.parquet'");
    let [view, file] = ["t", "'@/t.parquet'"].map(|from| {
        place.run(&format!("EXPLAIN SELECT k, sum(n) FROM {from} WHERE n > 0 GROUP BY k"))
    });
    assert_eq!(view, file);
    assert_eq!(place.run("COPY t (n) TO '@/n.csv'; FROM '@/n.csv'"), "1");
}

#[test]
fn patterns_lists_and_folders() {
    let mut place = Place::new();
    let names =
        ["a1.csv", "a2.csv", "b1.csv", "sub/a3.csv", "sub/deep/a4.csv", "_tmp/a5.csv", "[x].csv"];
    for (name, number) in names.iter().zip(1..) {
        place.write(&format!("d/{name}"), format!("n\n{number}\n"));
    }
    place.write("d/_SUCCESS", "");
    place.write("d/README.md", "Numbers");
    for (from, numbers) in [
        ("'@/d'", "1, 2, 3, 4, 5, 7"),
        ("'@/d/*'", "1, 2, 3, 7"),
        ("'@/d/a?.csv'", "1, 2"),
        ("'@/d/[ab]1.csv'", "1, 3"),
        ("'@/d/[x].csv'", "7"),
        ("'@/d/*/*.csv'", "4"),
        ("'@/d/**/a*.csv'", "1, 2, 4, 5"),
        ("'@/d/_*/*.csv'", "6"),
        ("read_csv(['@/d/sub', '@/d/b*.csv', '@/d/b1.csv'])", "3, 3, 4, 5"),
    ] {
        assert_eq!(place.run(&format!("FROM {from} ORDER BY n")), numbers, "{from}");
    }
    let sql = "SELECT * FROM read_csv('@/d/a*.csv', filename = true) WHERE filename LIKE '%2.csv'";
    assert_eq!((place.run(sql), place.count(sql, "files_skipped")), ("2 @/d/a2.csv".into(), 1));
    place.fails("FROM '@/d/*.parquet'", "no file matches");
    place.fails("FROM '@/missing/*.csv'", "no file matches");
    place.fails("FROM '@/d/a[.csv'", "invalid range pattern");
    place.fails("FROM read_csv([])", "the list of paths is empty");
    place.fails("FROM read_csv('@/d', filename = 'N')", "it has a column \"N\"");
}

#[test]
fn folders_give_columns_that_skip_their_files() {
    for format in FORMATS {
        let mut place = Place::new();
        for (year, city) in [2023, 2024, 2025].into_iter().cartesian_product(["Lima", "Oslo"]) {
            let name = format!("d/year={year}/city={city}/a.{format}");
            place.copy(&format!("SELECT {year} - 2000 AS n"), &name);
        }
        place.copy("SELECT 0 AS n", &format!("d/year=__HIVE_DEFAULT_PARTITION__/a.{format}"));
        for (condition, answer, files) in [
            ("year = 2024", "48", 2),
            ("year >= 2024 AND city LIKE 'O%'", "49", 2),
            ("year % 2 = 1", "96", 4),
            ("city IS NULL", "0", 1),
            ("n > 24", "50", 7),
        ] {
            let sql = format!("SELECT sum(n) FROM '@/d' WHERE {condition}");
            assert_eq!(place.run(&sql), answer, "{sql}");
            assert_eq!(place.count(&sql, "files_read"), files, "{sql}");
        }
        let sql = "SELECT year, city, n FROM '@/d' ORDER BY year DESC, city LIMIT 1";
        assert_eq!(place.run(sql), "2025 Lima 25");
        let sql = format!("SELECT DISTINCT year FROM '@/d/year=2023/*/*.{format}'");
        assert_eq!(place.run(&sql), "2023");
    }
}

#[test]
fn files_with_other_columns_are_unified() {
    for format in ["parquet", "arrow"] {
        let mut place = Place::new();
        place.copy("SELECT 1::INTEGER AS n, 'x' AS s, NULL::DATE AS v", &format!("a.{format}"));
        place.copy("SELECT 'y' AS v, 5000000000 AS N", &format!("b.{format}"));
        assert_eq!(place.columns("'@'"), "n BIGINT, s VARCHAR, v VARCHAR");
        assert_eq!(place.run("FROM '@' ORDER BY n"), "1 x NULL, 5000000000 NULL y");
        assert_eq!(place.run("SELECT s FROM '@' WHERE n < 2"), "x");
        assert_eq!(place.run("SELECT n FROM '@' WHERE s IS NULL"), "5000000000");
        place.copy("SELECT 9007199254740993 AS n", &format!("b.{format}"));
        place.copy("SELECT 0.5::DOUBLE AS n", &format!("c.{format}"));
        place.fails(
            "FROM '@'",
            &format!("b.{format}: in its column \"n\": 9007199254740993 would be"),
        );
    }
}

#[test]
fn options_of_csv() {
    let mut place = Place::new();
    place.write("t.dat", "made by hand\n007|1,005|31/01/24|-\n8|2|01/02/24|t\n");
    let from = |options: &str| format!("read_csv('@/t.dat', sep = '|', skip := 1, {options})");
    let usual = "header = false, decimal_separator = ',', dateformat = '%d/%m/%y', nullstr = ['-']";
    assert_eq!(
        place.run(&format!("FROM {}", from(usual))),
        "007 1.005 2024-01-31 NULL, 8 2.0 2024-02-01 t"
    );
    let columns =
        "{'id': 'INTEGER', 'price': 'DECIMAL(4, 2)', 'day': 'TIMESTAMP', 'ok': 'BOOLEAN'}";
    assert_eq!(
        place.run(&format!("FROM {}", from(&format!("{usual}, columns = {columns}")))),
        "7 1.01 2024-01-31 00:00:00 NULL, 8 2.00 2024-02-01 00:00:00 true"
    );
    let all_text = from("header = 0, all_varchar = true, names = ['a', 'b']");
    assert_eq!(place.columns(&all_text), "a VARCHAR, b VARCHAR, column2 VARCHAR, column3 VARCHAR");
    for (options, cause) in [
        ("heder = true", "unknown option \"heder\"; did you mean \"header\"?"),
        ("delim = ';'", "the option delim is given twice"),
        ("header = 'maybe'", "the option header must be true or false"),
        ("quote = '<>'", "must be one character"),
        ("header = NULL", "not NULL"),
        ("true", "name = value"),
        ("names = ['a']", "may be a header or data; set the CSV option `header`"),
        ("types = {'a': 'NUMBERISH'}", "NUMBERISH"),
        (&format!("{usual}, types = {{'a': 'INTEGER'}}"), "it has no column \"a\""),
        (&format!("{usual}, types = {{'column3': 'INTEGER'}}"), "t.dat: in its column \"column3\""),
    ] {
        place.fails(&format!("FROM {}", from(options)), cause);
    }
    place.fails("FROM read_parquet('@/t.dat', header = true)", "unknown option");
}

/// Many blocks, with line ends inside quotes wherever one may be cut.
fn long_csv(rows: usize) -> String {
    let row = |n: usize| format!("{n},\"line\r\n\"\"{}\"\",\n\",{}.5\r\n", n % 7, n % 1000);
    std::iter::once("n,note,x\r\n".to_owned()).chain((0..rows).map(row)).collect()
}

#[test]
fn a_long_csv_is_read_in_little_memory() {
    let (mut place, text) = (Place::new(), long_csv(200_000) + "Total,,\r\nThe end\r\n\r\n");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let wide = "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    place.write("t.csv", &text);
    place.write("t.csv.gz", gzip.finish().unwrap());
    place.write("t.csv.zst", zstd::encode_all(text.as_bytes(), 1).unwrap());
    place.write("wide.csv", wide.collect_vec());
    let limit = Arc::new(MemoryLimit::new(text.len() / 2));
    place.session.set_memory_budget(Some(limit.clone()));
    for name in ["t.csv", "t.csv.gz", "t.csv.zst", "wide.csv"] {
        let sql = format!(
            "SELECT count(*), sum(n), max(x) FROM read_csv('@/{name}', footer = 2) \
             WHERE note = e'line\\r\\n\"3\",\\n'"
        );
        assert_eq!(place.run(&sql), "28571 2857042858 999.5", "{name}");
    }
    assert_eq!(limit.used(), 0);
    place.fails("FROM '@/t.csv.gz'", "t.csv.gz: line 600003: its count of fields is 1");
    let whole = fs::read(place.sql("@/t.csv.zst")).unwrap();
    place.write("t.csv.zst", &whole[..whole.len() / 2]);
    place.fails("FROM '@/t.csv.zst'", "t.csv.zst: incomplete frame");
}

#[test]
fn a_type_fits_the_last_value_of_a_long_file() {
    let mut place = Place::new();
    let body = "1,2,\"a\"\n".repeat(150_000);
    place.write("t.csv", format!("a,b,c\n{body}1.5,007,\"\"\n"));
    assert_eq!(place.columns("'@/t.csv'"), "a DOUBLE, b VARCHAR, c VARCHAR");
    place.write("t.csv", format!("a,b,c\n{body}x,2,\n{body}y,2,\n"));
    place
        .fails("FROM '@/t.csv'", "line 150002: \"x\" in column \"a\" is unlike most of its values");
    // Only the last row shows that `""` is not how this file writes NULL.
    let quoted = "\"1\",\"\"\n".repeat(150_000);
    place.write("t.csv", format!("\"a\",\"b\"\n{quoted}\"2\",\n"));
    assert_eq!(place.run("SELECT count(*), count(b) FROM '@/t.csv'"), "150001 150000");
}

#[test]
fn the_type_pass_is_reported_apart_and_is_not_repeated() {
    let mut place = Place::new();
    place.write("t.csv", long_csv(1000));
    let sql = "SELECT sum(n) FROM '@/t.csv'";
    assert!(place.count(sql, "type_pass_us") > 0);
    assert_eq!(place.count(sql, "type_pass_us"), 0);
    assert_eq!(
        place.count(sql, "bytes_read") as usize,
        long_csv(1000).len() - "n,note,x\r\n".len()
    );
}

#[test]
fn an_arrow_scan_reads_only_its_columns() {
    let mut place = Place::new();
    let part = |words: [&str; 2], rows: i32| {
        let keys = (0..rows).map(|row| Some(row % 2));
        let wide = strings((0..rows).map(|row| format!("{row:0100}")));
        batch([
            ("wide", wide),
            ("word", keyed(&strings(words), keys)),
            ("n", integers(0..rows.into())),
        ])
    };
    let parts: [RecordBatch; 2] = [part(["a", "b"], 140_000), part(["c", "a"], 10)];
    let mut writer =
        arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &parts[0].schema()).unwrap();
    parts.iter().for_each(|part| writer.write(part).unwrap());
    place.write("t.arrows", writer.into_inner().unwrap());
    let sql = "SELECT word, count(*), max(n) FROM '@/t.arrows' GROUP BY 1 ORDER BY 1";
    assert_eq!(place.run(sql), "a 70005 139998, b 70000 139999, c 5 8");
    assert!(place.count(sql, "bytes_read") < 140_010 * 13);
    assert_eq!(place.count("SELECT count(*) FROM '@/t.arrows'", "bytes_read"), 0);
}

#[test]
fn each_statement_sees_the_files_as_they_are() {
    for format in FORMATS {
        let (mut place, name) = (Place::new(), format!("d/a.{format}"));
        place.copy("SELECT 11 AS a", &name);
        place.run("CREATE VIEW v AS FROM '@/d'");
        let prepared = place.session.prepare("SELECT * FROM v WHERE ? ORDER BY ALL").unwrap();
        let mut expect = |query: &str, name: &str, rows: &str| {
            place.copy(query, name);
            assert_eq!(text(prepared.execute(&[true.into()])), rows);
            assert_eq!(place.run("FROM v ORDER BY ALL"), rows);
        };
        expect("SELECT 22 AS a", &name, "22");
        expect("SELECT 'x' AS a, 3 AS b", &name, "x 3");
        expect("SELECT 4 AS b", &format!("d/b.{format}"), "x 3, NULL 4");
        place.run("CREATE OR REPLACE VIEW v AS SELECT 5");
        assert_eq!(text(prepared.execute(&[true.into()])), "5");
    }
}

#[cfg(unix)]
#[test]
fn a_csv_that_keeps_its_size_and_time_is_typed_again() {
    let mut place = Place::new();
    place.write("t.csv", "a\n11\n");
    assert_eq!(place.columns("'@/t.csv'"), "a BIGINT");
    let modified = fs::metadata(place.sql("@/t.csv")).unwrap().modified().unwrap();
    place.write("new.csv", "a\nxy\n");
    File::open(place.sql("@/new.csv")).unwrap().set_modified(modified).unwrap();
    fs::rename(place.sql("@/new.csv"), place.sql("@/t.csv")).unwrap();
    assert_eq!(place.run("FROM '@/t.csv'"), "xy");
}

#[test]
fn a_file_that_changes_under_a_query_fails_it() {
    for format in FORMATS {
        let (mut place, name) = (Place::new(), format!("a.{format}"));
        place.copy("SELECT 1 AS a", &name);
        let rows =
            place.session.stream(&place.sql(&format!("FROM '@/{name}'")), Vec::new()).unwrap();
        place.copy("VALUES (10), (20)", &name);
        assert_fails(rows.collect::<sigla::Result<Vec<_>>>(), &format!("{name}: "));
    }
}

#[test]
fn file_access_follows_the_session() {
    let mut place = Place::new();
    place.write("t.csv", "a\n1\n");
    let builder = PlanBuilder::new();
    let plan =
        builder.scan(place.session.files(&Files::new([place.sql("@/t.csv")])).unwrap()).build();
    place.database.create_view("built", plan.clone()).unwrap();
    place.run("CREATE VIEW written AS FROM '@/t.csv'");
    let physical = place.session.optimize(plan.clone(), &[]).unwrap();

    let mut other = place.database.session();
    let mut errors =
        ["FROM written", "FROM built", "DESCRIBE '@/t.csv'", "FROM read_csv('@/none')"]
            .map(|sql| other.execute(&place.sql(sql)).err())
            .into_iter()
            .collect_vec();
    errors.push(other.prepare("FROM written").err());
    errors.push(other.files(&Files::new(["t.csv"])).err());
    errors.push(other.execute_plan(plan).err());
    errors.push(other.stream_physical(physical.clone(), Vec::new()).err());
    errors.push(other.prepare_physical(physical).unwrap().stream(Vec::new()).err());
    assert!(errors.iter().all(|it| matches!(it, Some(Error::FilesForbidden))), "{errors:?}");
    // A load is the host's own call.
    place.database.load("t", place.sql("@/t.csv"), &LoadOptions::default()).unwrap();
    assert_eq!(run(&mut other, "FROM t"), "1");
}

#[test]
fn the_builder_reads_files_and_views() {
    let mut place = Place::new();
    place.write("t.dat", "a;1\nb;2\n");
    let files = Files::new([place.sql("@/*.dat")]).format(FileFormat::Csv);
    let files = files.option("header", false).option("names", ["word", "n"]);
    let builder = PlanBuilder::new();
    let rows = builder.scan(place.session.files(&files).unwrap()).build();
    place.database.create_view("built", rows.clone()).unwrap();
    place.run("CREATE VIEW pairs AS WITH w AS MATERIALIZED (FROM built) SELECT a.n FROM w a, w b");

    let builder = PlanBuilder::new();
    let [first, second] =
        [0, 1].map(|_| builder.embed(place.session.view("pairs").unwrap()).unwrap());
    let both = first.union_all(vec![second]).unwrap();
    let counted = both.aggregate::<&str>([], [("rows", AggregateCall::count_rows())]).unwrap();
    assert_eq!(text(place.session.execute_plan(counted.build())), "8");

    let prepared =
        place.session.prepare_physical(place.session.optimize(rows, &[]).unwrap()).unwrap();
    place.write("t.dat", "c;3\n");
    assert_eq!(
        rows_text(&prepared.stream(Vec::new()).unwrap().try_collect::<_, Vec<_>, _>().unwrap()),
        "c 3"
    );
    place.write("t.dat", "c;3.5\n");
    assert_fails(prepared.stream(Vec::new()), "it has (word VARCHAR, n DOUBLE), not");
    place.database.drop_view("built").unwrap();
    assert_fails(place.session.view("pairs"), "unknown table \"built\"");
}

#[test]
fn a_registered_source_is_read_like_a_table() {
    let Place { database, mut session, .. } = Place::new();
    let source = |rows: RecordBatch| Arc::new(ArrowTable::new(rows.schema(), [rows]).unwrap());
    let numbers = source(batch([("n", integers(1..=3))]));
    database.register_source("Host", numbers.clone()).unwrap();
    assert_fails(
        database.register_source("host", numbers.clone()),
        "source \"host\" already exists",
    );
    assert_eq!(run(&mut session, "SELECT count(*) FROM host a, host b WHERE a.n < b.n"), "3");
    assert_eq!(run(&mut session, "SHOW TABLES"), "Host");
    let plan = PlanBuilder::new().scan(database.table("host").unwrap()).build();
    assert_eq!(text(session.execute_plan(plan)), "1, 2, 3");
    for sql in [
        "INSERT INTO host VALUES (4)",
        "UPDATE host SET n = 1",
        "DELETE FROM host",
        "VACUUM host",
        "DROP TABLE host",
        "SELECT count(*) FROM host [_META_]",
    ] {
        assert_fails(session.execute(sql), "needs a table, but \"host\" is a host's source");
    }
    assert_fails(
        database.append("host", [batch([("n", integers([4]))])]),
        "is a source, not a table",
    );

    let prepared = session.prepare("SELECT max(n) FROM host").unwrap();
    database.drop_source("host").unwrap();
    assert_eq!(Arc::strong_count(&numbers), 1);
    assert_fails(prepared.execute(&[]), "unknown table");
    database.register_source("host", source(batch([("n", strings(["x"]))]))).unwrap();
    assert_eq!(text(prepared.execute(&[])), "x");
}

#[test]
fn exact_keeps_empty_rows_and_rows_like_the_header() {
    let mut place = Place::new();
    place.write("empty.csv", "a,b\n1,2\n,\n\n");
    assert_eq!(place.run("FROM '@/empty.csv'"), "1 2");
    assert_eq!(place.run("FROM read_csv('@/empty.csv', exact = true)"), "1 2, NULL NULL");

    place.write("joined.csv", "a,b\nx,1\na,b\ny,2\n");
    assert_eq!(place.run("FROM '@/joined.csv'"), "x 1, y 2");
    assert_eq!(place.run("FROM read_csv('@/joined.csv', types = {'b': 'TINYINT'})"), "x 1, y 2");
    let spaced = [r#""a","b""#, r#""x","1""#, r#""","""#, r#""a","b""#, r#""y","2""#].join("\n\n");
    place.write("spaced.csv", &spaced);
    assert_eq!(place.run("FROM '@/spaced.csv'"), "x 1, y 2");
    place.write("text.csv", "a,b\nx,y\na,b\n");
    let doubt = "line 3: it may be a row, or repeat the header; set the CSV option `exact`";
    place.fails("FROM '@/text.csv'", doubt);
    assert_eq!(place.run("FROM read_csv('@/text.csv', exact = true)"), "x y, a b");
}
