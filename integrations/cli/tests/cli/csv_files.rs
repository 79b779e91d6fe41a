//! CSV as people save it gives the clean file's table, or a message that names the cause.

use crate::{Folder, Run};

const CLEAN: &str = "id,name,price,day\n1,Zoë,1234.5,2024-01-02\n2,Bob,,2024-03-25\n";

fn read(bytes: impl AsRef<[u8]>, flags: &[&str]) -> Run {
    let arguments = ["--table=t=t.CSV", "--format=csv", "-c", "SET exact_csv = true; FROM t"];
    Folder::new().write("t.CSV", bytes).run(&[&arguments, flags].concat())
}

fn semicolons(price: &str) -> String {
    CLEAN.replace(',', ";").replace("1234.5", price)
}

fn dates(first: &str, second: &str) -> String {
    CLEAN.replace("2024-01-02", first).replace("2024-03-25", second)
}

#[test]
fn other_forms_give_the_clean_table() {
    let quoted = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
    let forms = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", ").replace("Bob", "\"Bob\" "),
        CLEAN.lines().map(quoted).collect(),
        CLEAN.replace("\n2,", "\nid,name,price,day\n2,"),
        format!("Price list\n\n{CLEAN}"),
        format!("Price list,,,\n,,,\n{CLEAN}"),
        format!("sep=;\n{}", semicolons("1234,5")),
        semicolons("1.234,50"),
        semicolons("1 234,5"),
        semicolons("1\u{a0}234,5"),
        CLEAN.replace("1234.5", "\"1,234.50\""),
        CLEAN.replace("1234.5", "1.2345E3"),
        CLEAN.replace(",,", ",NA,"),
        dates("02/01/2024", "25/03/2024"),
        dates("1/2/2024", "3/25/2024"),
        dates("02.01.2024", "2024/03/25"),
        dates("2 Jan 2024", "\"March 25, 2024\""),
    ];
    for form in forms {
        assert_eq!(read(&form, &[]).ok(), CLEAN, "{form}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, &[]).ok(), CLEAN);
}

#[test]
fn an_ambiguous_file_names_the_option_that_settles_it() {
    let cases = [
        (
            dates("02/01/24", "25/03/24"),
            "line 2: \"02/01/24\"",
            "--csv-date-format=%d/%m/%y",
            CLEAN,
        ),
        (
            "d\n01/02/2024\n".into(),
            "day or its month",
            "--csv-date-format=%d/%m/%Y",
            "d\n2024-02-01\n",
        ),
        ("a;b\n1.234;x\n".into(), "thousands or a fraction", "--csv-decimal=,", "a,b\n1234,x\n"),
        (
            "a,b\n\"1,234\",x\n".into(),
            "thousands or a fraction",
            "--csv-decimal=.",
            "a,b\n1234,x\n",
        ),
        ("a,b\n\"1,2\",x\n".into(), "or be a list", "--csv-text=a", "a,b\n\"1,2\",x\n"),
        ("a,b\n1,DE\n2,NA\n".into(), "line 3: \"NA\"", "--csv-null=NA", "a,b\n1,DE\n2,\n"),
        (
            "a,b\n1,DE\n2,NA\n".into(),
            "text or stand for NULL",
            "--csv-null=",
            "a,b\n1,DE\n2,\"NA\"\n",
        ),
        ("a\n1\n2\n?\n".into(), "line 4: \"?\"", "--csv-null=?", "a\n1\n2\n\n"),
        (
            "1,x\n2,y\n".into(),
            "name or its first value",
            "--csv-header=false",
            "column0,column1\n1,x\n2,y\n",
        ),
        (
            "x,1990,2020\ny,1985,2010\n".into(),
            "first value",
            "--csv-header=true",
            "x,\"1990\",\"2020\"\ny,1985,2010\n",
        ),
        ("x,NA\ny,1\n".into(), "first value", "--csv-header=false", "column0,column1\nx,\ny,1\n"),
        (
            "k,2024\nx,1\n".into(),
            "name or its first value",
            "--csv-header=true",
            "k,\"2024\"\nx,1\n",
        ),
        (format!("By,me\n{CLEAN}"), "line 2: its count of fields is 4", "--csv-skip=1", CLEAN),
        (format!("Who,,What,\n{CLEAN}"), "has no name", "--csv-skip=1", CLEAN),
        (
            "a;b\n1.250;0,5\n".into(),
            "thousands or a fraction",
            "--csv-decimal=,",
            "a,b\n1250,0.5\n",
        ),
        (
            "n\nLee, Ann\nRoy, Bo\n".into(),
            "title, or name a column",
            "--csv-delimiter=;",
            "n\n\"Lee, Ann\"\n\"Roy, Bo\"\n",
        ),
        ("a,b\nx,y\na,b\n".into(), "repeat the header", "--exact-csv", "a,b\nx,y\n\"a\",\"b\"\n"),
        ("Staff\na,b\nx,y\n".into(), "title, or name a column", "--csv-skip=1", "a,b\nx,y\n"),
        ("Sales, all\nk,n\nx,1\ny,2\n".into(), "line 2: \"n\"", "--csv-skip=1", "k,n\nx,1\ny,2\n"),
        (
            "n\n9007199254740993\n1.5e+3\n".into(),
            "lose digits",
            "--csv-text=n",
            "n\n\"9007199254740993\"\n\"1.5e+3\"\n",
        ),
        (
            "d\n31/01/2024\n01/31/2024\n".into(),
            "spelled unlike",
            "--csv-text=d",
            "d\n\"31/01/2024\"\n\"01/31/2024\"\n",
        ),
        ("a\0\n\0x\0\n\0".into(), "UTF-16", "--csv-encoding=utf-16le", "a\nx\n"),
        (format!("{CLEAN}(2 rows)\n"), "line 4", "--csv-footer=1", CLEAN),
        ("k,n\nx,1\nTotal,1\n".into(), "sum of the others", "--csv-footer=1", "k,n\nx,1\n"),
        ("a,b\n\"x\\\"y\",1\n".into(), "line 2: a quote", "--csv-escape=\\", "a,b\n\"x\"\"y\",1\n"),
        ("a,b\n\"x,1\ny,2\n".into(), "never closed", "--csv-quote=", "a,b\n\"\"\"x\",1\ny,2\n"),
        ("a,b\n'x,y',1\n'z',2\n".into(), "apostrophes", "--csv-quote='", "a,b\n\"x,y\",1\nz,2\n"),
    ];
    for (text, cause, flag, table) in cases {
        read(&text, &[]).fails_with(&["t.CSV", cause, flag.split('=').next().unwrap()]);
        assert_eq!(read(&text, &[flag]).ok(), table, "{text}");
    }
    read(b"a\nZo\xeb\n", &[]).fails_with(&["not UTF-8", "--csv-encoding"]);
    assert_eq!(read(b"a\nZo\xeb\n", &["--csv-encoding=latin1"]).ok(), "a\nZoë\n");
}

#[test]
fn decimal_commas_are_never_taken_for_delimiters() {
    let rows = |row: fn(u32) -> String| (0..30).map(row).collect::<String>();
    let text = rows(|n| format!("{n};n x;{n},5;13/03/2024\n"));
    let table = rows(|n| format!("{n},n x,{n}.5,2024-03-13\n"));
    let blank = format!("a;b;c;d\n   \n{text}");
    assert_eq!(read(blank, &[]).ok(), format!("a,b,c,d\n{table}"));
    read(format!("a;b;c;d\nnote\n{text}"), &[]).fails_with(&["--csv-delimiter"]);
}

#[test]
fn text_stays_as_it_was_written() {
    for text in [
        "zip,phone,long\n01234,+4915112345678,123456789012345678901\n99501,110,1\n",
        "name,city\nAnn,Oslo\nBob, Rome\n",
        "#,a\n'tis,1\nO'Neil,2\n",
        "version,note\n1.2.10,\"two\r\nlines\"\n1.3.0,5\n",
        "only\nNew York\n\nLos Angeles\n",
        "a,b\n",
        "address,phone\n192.168.100.200,123 456 789\n",
        "n,text\n1,x\n,\"\"\n,\" \"\n",
        "a,b\n\"x,y\",\"\"\n",
    ] {
        assert_eq!(read(text, &[]).ok(), text);
    }
}

#[test]
fn times_keep_their_meaning() {
    let text = "local,zoned\n2024-01-02T03:04:05.5,2024-01-02T03:00:00+02:00\n\
                2024-01-03,2024-01-02 03:00 UTC\n1/13/2024 1:05 PM,2024-01-02 03:00:00-01\n";
    let table = "local,zoned\n2024-01-02 03:04:05.5,2024-01-02 01:00:00+00\n\
                 2024-01-03 00:00:00,2024-01-02 03:00:00+00\n2024-01-13 13:05:00,2024-01-02 04:00:00+00\n";
    assert_eq!(read(text, &[]).ok(), table);
}

#[test]
fn one_column_settles_the_spelling_of_another() {
    let text = "a;b;c;d\n1,234;0,5;01/02/2024;13/02/2024\n";
    assert_eq!(read(text, &[]).ok(), "a,b,c,d\n1.234,0.5,2024-02-01,2024-02-13\n");
}

#[test]
fn a_given_date_format_may_have_only_digits() {
    let table = read("d,n\n20240102,123411\n", &["--csv-date-format=%Y%m%d"]);
    assert_eq!(table.ok(), "d,n\n2024-01-02,123411\n");
}

#[test]
fn one_file_does_not_make_thousands_of_anothers_fractions() {
    let folder = Folder::new();
    folder.write("t/1.csv", "k;n\nx;1,5\n").write("t/2.csv", "k,n\ny,1.250\n");
    folder.query("t", "SELECT 1").fails_with(&["2.csv", "thousands or a fraction"]);
}

#[test]
fn a_type_fits_the_last_row_too() {
    let (folder, rows) = (Folder::new(), "1\n".repeat(140_000));
    folder.write("float.csv", format!("n\n{rows}0.5\n")).write("text.csv", format!("n\n{rows}x\n"));
    let sql = "SELECT count(*) AS rows, sum(n) AS total FROM t";
    assert_eq!(folder.query("float.csv", sql).ok(), "rows,total\n140001,140000.5\n");
    folder.query("text.csv", sql).fails_with(&["line 140002: \"x\"", "--csv-text"]);
}

#[test]
fn a_folder_has_one_type_for_each_column() {
    let folder = Folder::new();
    folder
        .write("t/1.csv", "n,s\n1,\n")
        .write("t/2.tsv", "S\tN\nx\t2.5\n")
        .write("t/3.csv", "n,s\n");
    assert_eq!(folder.query("t", "SELECT * FROM t").ok(), "n,s\n1.0,\n2.5,x\n");
    folder.write("t/4.csv", "n,other\n1,x\n");
    folder.write("t/5.csv", "").write("t/6.csv", "\n");
    assert_eq!(folder.query("t", "SELECT * FROM t").ok(), "n,s,other\n1.0,,\n2.5,x,\n1.0,,x\n");
}

#[test]
fn a_broken_file_is_refused() {
    read(CLEAN, &["--csv-date-format=DD/MM/YYYY"]).fails_with(&["not a strftime format"]);
    read("", &[]).fails_with(&["t.CSV", "empty"]);
    read("a,b,c\n1,2,3\n4,5", &[])
        .fails_with(&["line 3: its count of fields is 2, but line 1 has 3"]);
    read("a,b\r1,\"x", &[]).fails_with(&["line 2", "never closed"]);
}

/// Each column's name and type, and then the rows.
fn described(text: &str) -> String {
    let folder = Folder::new();
    let columns = folder.write("t.csv", text).query("t.csv", "DESCRIBE t").ok();
    let columns =
        columns.lines().skip(1).map(|line| line.split(",YES").next().unwrap().replace('"', ""));
    let rows = read(text, &[]).ok().replace('"', "");
    format!("{}\n{}", columns.collect::<Vec<_>>().join(" "), rows.split_once('\n').unwrap().1)
}

#[test]
fn a_type_keeps_every_digit() {
    for (values, data_type) in [
        ("99999999999999.99\n12345678901234567.89", "DECIMAL(19,2)"),
        ("0.1234567890123456789", "DECIMAL(19,19)"),
        ("0.30000000000000004\n1e-05\nnan", "DOUBLE"),
        ("2024-01-01 00:00:00.123456789\n2024-01-01 00:00:00.12345678", "TIMESTAMP_NS"),
        ("2024-01-01 00:00:00.1234567891", "VARCHAR"),
        ("2310009E13\n2610001E17", "VARCHAR"),
        ("1E5", "VARCHAR"),
        ("2016-12-31 23:59:60", "VARCHAR"),
        ("Nan\nInfinity", "VARCHAR"),
    ] {
        let found = described(&format!("v\n{values}\n")).replace("\n.", "\n0.");
        assert_eq!(found, format!("v,{data_type}\n{values}\n"));
    }
    assert_eq!(
        described("v\n9007199254740993\n1.5\n"),
        "v,DECIMAL(17,1)\n9007199254740993.0\n1.5\n"
    );
    assert_eq!(described("v\n1.000000000000000056e-01\n"), "v,DOUBLE\n0.1\n");
    read("v\n2024-01-01 00:00:00.123456789\n9999-12-31 00:00\n", &[])
        .fails_with(&["line 3", "lose"]);
}

#[test]
fn a_doubtful_number_is_one_only_beside_a_plain_one() {
    assert_eq!(described("k,v\nx,\"101,102,103\"\n"), "k,VARCHAR v,VARCHAR\nx,101,102,103\n");
    let grouped = "k,v\nx,\"101,102,103\"\ny,\"1,234,567\"\n";
    assert_eq!(described(grouped), "k,VARCHAR v,BIGINT\nx,101102103\ny,1234567\n");
    assert_eq!(described("v\n1E5\n0.5\n"), "v,DOUBLE\n100000.0\n0.5\n");
    read("v\n1\n2\n1E5\n", &[]).fails_with(&["line 4", "--csv-text"]);
    assert_eq!(read("v\n1\n2\n1E5\n", &["--csv-decimal=."]).ok(), "v\n1.0\n2.0\n100000.0\n");
}

#[test]
fn ordinary_files_need_no_option() {
    for (text, table) in [
        (
            "kind,mass,sex\nash,3750,male\nelm,NA,NA\n",
            "kind,VARCHAR mass,BIGINT sex,VARCHAR\nash,3750,male\nelm,,\n",
        ),
        ("\"n\",\"s\"\n1,\"NA\"\nNA,NA\n", "n,BIGINT s,VARCHAR\n1,NA\n,\n"),
        ("sep=;\ncode;name\nA;bolt\n", "code,VARCHAR name,VARCHAR\nA,bolt\n"),
        ("\"SEP=|\"\r\na,b|c\r\nx,y|z\r\n", "a,b,VARCHAR c,VARCHAR\nx,y,z\n"),
        (
            "country,2019,2020\nPeru,1.5,25\n",
            "country,VARCHAR 2019,DOUBLE 2020,BIGINT\nPeru,1.5,25\n",
        ),
        ("k,2020-01-31\nx,1\n", "k,VARCHAR 2020-01-31,BIGINT\nx,1\n"),
        ("id,v,v,V\n1,2,x,4\n", "id,BIGINT v,BIGINT v_1,VARCHAR V_2,BIGINT\n1,2,x,4\n"),
        ("a,b\n\"1\",\"2.50\"\n", "a,BIGINT b,DOUBLE\n1,2.5\n"),
        ("a,b,c\n1,\"25\",\"2.50\"\n", "a,BIGINT b,BIGINT c,VARCHAR\n1,25,2.50\n"),
    ] {
        assert_eq!(described(text), table);
    }
    read("n,s\n1,x\nNA,null\n", &[]).fails_with(&["\"null\"", "text or stand for NULL"]);
}

#[test]
fn an_option_that_applies_to_nothing_is_refused() {
    read(CLEAN, &["--csv-text=nmae"]).fails_with(&["no column \"nmae\""]);
    read("d\n31/01/2024\n", &["--csv-date-format=%m/%d/%Y"]).fails_with(&["line 2", "format"]);
    read("d\n31jan24\n", &["--csv-date-format=%Y%m%d"]).fails_with(&["no column has dates"]);

    let folder = Folder::new();
    folder.write("a.csv", "zip\n1\n").write("b.csv", "d\n01/02/2024\n");
    let tables =
        ["--table=a=a.csv", "--table=b=b.csv", "--csv-date-format=%d/%m/%Y", "--format=json"];
    let run = |flag| folder.run(&[&tables[..], &[flag, "-c", "FROM a, b"]].concat());
    assert_eq!(run("--csv-text=ZIP").ok(), "[{\"zip\":\"1\",\"d\":\"2024-02-01\"}]\n");
    run("--csv-text=zpi").fails_with(&["\"zpi\", which no table has"]);
}

#[test]
fn a_query_reads_a_file_in_place() {
    let folder = Folder::new();
    folder.write("2024/sales.csv", "city;amount\n'=Oslo;1,5\n").write("odd.csv", "d\n01/02/2024\n");
    let query =
        |flags: &[&str], sql| folder.run(&[flags, &["--format", "json", "-c", sql]].concat());
    let sql = "SELECT sales.city, amount FROM '2024/sales.csv'";
    assert!(query(&[], sql).ok().contains("\"=Oslo\""));
    assert!(query(&["--exact-csv"], sql).ok().contains("\"'=Oslo\""));
    assert!(query(&[], "SELECT amount * 2 FROM '*/*.csv'").ok().contains("3.0"));
    query(&[], "FROM 'odd.csv'").fails_with(&["odd.csv: line 2", "the CSV option `date_format`"]);
    let day_first = ["--csv-date-format=%d/%m/%Y"];
    assert!(query(&day_first, "FROM 'odd.csv'").ok().contains("2024-02-01"));
    let own = "FROM read_csv('odd.csv', dateformat = '%m/%d/%Y')";
    assert!(query(&day_first, own).ok().contains("2024-01-02"));
    assert!(query(&["--csv-text=d"], "FROM 'odd.csv'").ok().contains("01/02/2024"));
    query(&["--csv-text=d,e"], "FROM 'odd.csv'").fails_with(&["no column \"e\""]);
}
