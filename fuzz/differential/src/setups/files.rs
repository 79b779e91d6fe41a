//! A database in which each table is a view of files.

use std::fs;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, FieldRef};
use itertools::Itertools;
use sigla::planner::{Files, types};
use sigla::{Database, QueryResult, Result, Session};

use crate::random::Random;

/// A column with more values than this does not become folders.
const MOST_PARTITIONS: usize = 5;

/// Runs a query on copies of the tables that it names.
pub(super) fn run(session: &mut Session, sql: &str, random: &Random) -> Result<QueryResult> {
    let folder = tempfile::tempdir().expect("there is a place for temporary files");
    let builder = Database::builder().threads(1 + random.below(2));
    let mut reader = builder.batch_rows(random.pick(&[33, 8192])).build()?.session();
    // CSV and Arrow files have no distinct counts, so a bad order of joins may give billions of rows.
    super::bound_memory(&mut reader);
    reader.set_file_access(true);
    session.set_file_access(true);
    for name in texts(session, "SHOW TABLES")?.into_iter().flatten() {
        if sql.split(|c: char| !c.is_alphanumeric() && c != '_').contains(&&*name) {
            let root = &folder.path().join(&name);
            let fields = session.execute(&format!("FROM {name} LIMIT 0"))?.schema.fields().to_vec();
            let mut table = Table { session, name: &name, fields, root, random };
            let query = if random.percent(40) { table.csv()? } else { None };
            let query = query.map_or_else(|| table.partitions(), Ok)?;
            reader.execute(&format!("CREATE VIEW {name} AS {query}"))?;
        }
    }
    reader.execute(sql)
}

/// A query's first column.
fn texts(session: &mut Session, sql: &str) -> Result<Vec<Option<String>>> {
    let batches = session.execute(sql)?.batches;
    let texts = batches.iter().flat_map(|batch| batch.column(0).as_string_view());
    Ok(texts.map(|text| text.map(str::to_owned)).collect())
}

struct Table<'a> {
    session: &'a mut Session,
    name: &'a str,
    fields: Vec<FieldRef>,
    root: &'a Path,
    random: &'a Random,
}

impl Table<'_> {
    fn copy(&mut self, columns: &str, condition: &str, file: &str) -> Result<String> {
        let (name, path) = (self.name, self.root.join(file));
        path.parent().map(fs::create_dir_all).transpose().expect("a folder can be made");
        let path = path.display().to_string();
        let sql = format!("COPY (SELECT {columns} FROM {name} WHERE {condition}) TO '{path}'");
        self.session.execute(&sql).map(|_| path)
    }

    /// CSV has the columns whose text gives their values back. Their `id` joins them to the others.
    fn csv(&mut self) -> Result<Option<String>> {
        let sql = format!("SELECT (count(DISTINCT id) = count(*))::VARCHAR FROM {}", self.name);
        if texts(self.session, &sql)? != [Some("true".to_owned())] {
            return Ok(None);
        }
        let is_textual = |field: &&FieldRef| {
            let own = field.data_type();
            own.is_numeric()
                || own.is_string()
                || matches!(own, DataType::Boolean | DataType::Date32)
        };
        let (textual, others): (Vec<_>, Vec<_>) = self.fields.iter().partition(is_textual);
        let typed = |it: &&FieldRef| format!("'{}': '{}'", it.name(), types::name(it.data_type()));
        let types = textual.iter().map(typed).join(", ");
        let [textual, others] =
            [textual, others].map(|all| all.iter().map(|it| it.name()).join(", "));
        let delimiter = self.random.pick(&[("csv", ","), ("tsv", "\\t")]);
        let text = self.copy(&textual, "true", &format!("text.{}", delimiter.0))?;
        let rest = self.copy(&format!("id, {others}"), "true", "rest.arrows")?;
        Ok(Some(format!(
            "SELECT {} FROM read_csv('{text}', delim = '{}', quote = '\"', header = true, \
             footer = 0, decimal = '.', types = {{{types}}}) JOIN '{rest}' USING (id)",
            self.fields.iter().map(|field| field.name()).join(", "),
            delimiter.1,
        )))
    }

    /// Arrow or Parquet files, in folders for the values of a column if one has few.
    fn partitions(&mut self) -> Result<String> {
        let (field, mut folders) = (self.random.pick(&self.fields), Vec::new());
        let (column, own) = (field.name(), field.data_type());
        if own.is_integer()
            || own.is_string()
            || matches!(own, DataType::Boolean | DataType::Date32)
        {
            let sql = format!("SELECT DISTINCT {column}::VARCHAR FROM {}", self.name);
            folders = texts(self.session, &sql)?;
        }
        let is_plain = |text: &String| text.len() < 60 && !text.contains('\0');
        let has_folders = (1..=MOST_PARTITIONS).contains(&folders.len())
            && folders.iter().flatten().all(is_plain);
        let parts = folders.iter().map(|value| match value {
            None => (format!("{column} IS NULL"), format!("{column}=__HIVE_DEFAULT_PARTITION__/a")),
            Some(text) => (
                format!("{column}::VARCHAR = '{}'", text.replace('\'', "''")),
                format!("{column}={}/a", text.bytes().map(|byte| format!("%{byte:02x}")).join("")),
            ),
        });
        let halves = [("id % 2 = 0", "even"), ("(id % 2 = 0) IS NOT TRUE", "odd")];
        let (columns, parts) = match has_folders {
            true => (format!("* EXCLUDE ({column})"), parts.collect_vec()),
            false => ("*".to_owned(), halves.map(|(a, b)| (a.to_owned(), b.to_owned())).into()),
        };
        let wants_parquet = self.random.percent(50);
        let mut write = |format: &str| {
            parts.iter().try_for_each(|(condition, stem)| {
                self.copy(&columns, condition, &format!("{stem}.{format}")).map(drop)
            })
        };
        // Parquet has no place for some intervals.
        let format = match wants_parquet && write("parquet").is_ok() {
            true => "parquet",
            false => write("arrow").map(|()| "arrow")?,
        };
        let pattern = format!("{}/**/*.{format}", self.root.display());
        let found = self.session.files(&Files::new([&pattern]))?;
        let columns = self.fields.iter().map(|field| {
            let (name, wanted) = (field.name(), field.data_type());
            match found.schema.field_with_name(name).is_ok_and(|it| it.data_type() == wanted) {
                true => name.clone(),
                false => format!("{name}::VARCHAR::{} AS {name}", types::name(wanted)),
            }
        });
        Ok(format!("SELECT {} FROM '{pattern}'", columns.format(", ")))
    }
}
