//! The checks that every [`TableSource`] must pass.
//!
//! A source is first read whole, with nothing pushed down, and its zone maps are held against its
//! values. Then queries that make use of each kind of advice run on it and on those rows.

use std::sync::Arc;
use std::task::{self, Poll, ready};

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::concat::concat_batches;
use itertools::Itertools;
use sigla_kernels::Mask;
use sigla_planner::{Scalar, types};

use crate::source::{ColumnRequest, ScanRequest, Split, Splits};
use crate::vector::{ColumnData, Integers, ZoneMap, compare_scalars};
use crate::{ArrowTable, Database, Error, Input, Result, Session, TableSource};

/// Each is asked of every column `{c}` that has an order, with some of its values as `v`.
const QUERIES: [&str; 9] = [
    "SELECT * FROM t WHERE {c} = $1",
    "SELECT * FROM t WHERE {c} < $1",
    "SELECT count(*) FROM t WHERE {c} >= $1",
    "SELECT count(*) FROM t WHERE {c} <> $1 OR {c} IS NULL",
    "SELECT {c} FROM t WHERE {c} <= $1 ORDER BY 1 DESC LIMIT 3",
    "SELECT {c} FROM t WHERE {c} >= $1 OR {c} IS NULL ORDER BY 1 NULLS FIRST LIMIT 3",
    "SELECT t.* FROM t JOIN (SELECT DISTINCT {c} k FROM t WHERE {c} = $1) ON {c} = k",
    "SELECT {c}, count(*) FROM t WHERE {c} > $1 OR {c} IS NULL GROUP BY 1",
    "SELECT count(*) FROM (SELECT {c} FROM t LIMIT 5 OFFSET 2) WHERE $1 IS NOT NULL",
];
const VALUES_PER_COLUMN: usize = 4;

/// Tests a host's source, and says what is wrong with it. The source must allow several scans, and
/// should have a few thousand rows in several splits, with NULLs and repeated values.
///
/// ```
/// use std::sync::Arc;
/// use arrow_array::{Int64Array, RecordBatch};
///
/// let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![3, 1, 3])) as _)])?;
/// sigla::check_source(Arc::new(sigla::ArrowTable::new(batch.schema(), [batch])?))?;
/// # Ok::<(), sigla::Error>(())
/// ```
pub fn check_source(source: Arc<dyn TableSource>) -> Result<()> {
    let session = Database::builder().threads(2).build()?.session();
    let rows = ask(&session, Arc::new(Audited(source.clone())), "SELECT * FROM t", &[])?;
    let copy = Arc::new(ArrowTable::new(rows.schema(), [rows.clone()])?);
    let compare = |sql: &str, values: &[Scalar]| {
        let expected = lines(&ask(&session, copy.clone(), sql, values)?)?;
        let found = lines(&ask(&session, source.clone(), sql, values)?)?;
        match found
            .iter()
            .zip_longest(&expected)
            .find(|it| it.clone().both().is_none_or(|(a, b)| a != b))
        {
            None => Ok(()),
            Some(pair) => {
                let (found, expected) = pair.map_any(Some, Some).or(None, None);
                let (values, none) = (values.iter().join(""), "no more rows".to_owned());
                let [found, expected] = [found, expected].map(|row| row.unwrap_or(&none));
                Err(Error::value(format!(
                    "the source answers `{sql}` ({values}) with {found}, but its rows give {expected}"
                )))
            }
        }
    };
    compare("SELECT * FROM t", &[])?;
    compare("SELECT count(*) FROM t", &[])?;
    for (field, array) in rows.schema().fields().iter().zip(rows.columns()) {
        let name = format!("\"{}\"", field.name().replace('"', "\"\""));
        compare(&format!("SELECT {name} FROM t"), &[])?;
        let valid = (0..array.len()).filter(|row| array.is_valid(*row)).collect_vec();
        let step = valid.len() / VALUES_PER_COLUMN + 1;
        for row in valid.into_iter().step_by(step).filter(|_| has_order(field.data_type())) {
            let value = [Scalar::from_array(array, row)?];
            QUERIES.iter().try_for_each(|sql| compare(&sql.replace("{c}", &name), &value))?;
        }
    }
    Ok(())
}

fn has_order(data_type: &DataType) -> bool {
    Integers::type_bounds(data_type).is_some() || data_type.is_floating() || data_type.is_string()
}

fn ask(
    session: &Session,
    source: Arc<dyn TableSource>,
    sql: &str,
    values: &[Scalar],
) -> Result<RecordBatch> {
    let inputs = vec![Input::from_source("t", source)?];
    let rows = session.prepare_with_inputs(sql, &inputs)?.stream(values, inputs)?;
    Ok(concat_batches(&rows.schema(), &rows.collect::<Result<Vec<_>>>()?)?)
}

/// The rows as text, sorted.
fn lines(rows: &RecordBatch) -> Result<Vec<String>> {
    let line = |row| {
        let values = rows.columns().iter().map(|array| Scalar::from_array(array, row));
        Ok(format!("({})", values.process_results(|mut values| values.join(", "))?))
    };
    Ok((0..rows.num_rows()).map(line).collect::<Result<Vec<_>>>()?.into_iter().sorted().collect())
}

/// A source, a scan or a split, whose zone maps are checked in place of being used.
struct Audited<T>(T);

impl TableSource for Audited<Arc<dyn TableSource>> {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        Ok(Box::new(Audited(self.0.scan(request)?)))
    }
}

impl Splits for Audited<Box<dyn Splits>> {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        Poll::Ready(Ok(ready!(self.0.poll_next(cx))?.map(|split| Box::new(Audited(split)) as _)))
    }
}

impl Split for Audited<Box<dyn Split>> {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn keep_live(&self, mask: &mut Mask) {
        self.0.keep_live(mask);
    }

    fn poll_column(
        &mut self,
        cx: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let data = ready!(self.0.poll_column(cx, request))?;
        if let Some(zone_map) = self.0.zone_map(request.column) {
            let array = data.vector.to_array(request.scratch)?;
            audit(zone_map, &types::cast(&array, &types::normalize(array.data_type()))?, request)?;
        }
        Poll::Ready(Ok(data))
    }

    fn poll_advance(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<bool>> {
        self.0.poll_advance(cx)
    }
}

fn audit(zone_map: &ZoneMap, array: &dyn Array, request: &ColumnRequest<'_>) -> Result<()> {
    let admits = |value: &Scalar| match &zone_map.range {
        _ if value.is_null() => zone_map.null_count != Some(0),
        Some((least, greatest)) => {
            [least, greatest].iter().all(|end| end.data_type() == value.data_type())
                && compare_scalars(least, value).is_le()
                && compare_scalars(value, greatest).is_le()
        }
        None => zone_map.null_count != Some(zone_map.rows),
    };
    for row in request.rows.rows().take_while(|row| *row < array.len()) {
        let (value, column) = (Scalar::from_array(array, row)?, request.column);
        if !admits(&value) {
            return Err(Error::value(format!(
                "column {column} of the source has {value}, which its zone map rules out: {zone_map:?}"
            )));
        }
    }
    Ok(())
}

#[cfg(all(test, feature = "parquet", feature = "csv", feature = "ipc"))]
mod tests {
    use sigla_planner::Files;

    use super::*;

    fn rows(range: &str, number_type: &str) -> String {
        format!(
            "SELECT range::{number_type} AS id, nullif(range % 7, 3) AS n, \
             'tag ' || nullif(range % 5, 0) AS tag FROM range({range})"
        )
    }

    #[test]
    fn the_built_in_sources_conform() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        let database = Database::builder().threads(2).segment_rows(256).build().unwrap();
        let mut session = database.session();
        session.set_file_access(true);
        let all = rows("0, 600", "BIGINT");
        for (query, name) in [
            (&all, "t.csv"),
            (&all, "t.parquet"),
            (&all, "t.arrow"),
            (&all, "t.arrows"),
            (&rows("0, 300", "INTEGER"), "parts/year=2023/t.parquet"),
            (&rows("300, 600", "BIGINT"), "parts/year=2024/t.parquet"),
        ] {
            std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            session.execute(&format!("COPY ({query}) TO '{}'", path(name))).unwrap();
        }
        session.execute(&format!("CREATE TABLE t AS {all}")).unwrap();
        session.execute("DELETE FROM t WHERE id % 9 = 0").unwrap();
        session.execute("INSERT INTO t VALUES (-1, NULL, 'new'), (700, 9, NULL)").unwrap();

        let control = &crate::exec::Control::default();
        let opener =
            crate::files::Opener { config: &database.config, control, cache: &database.files };
        for name in ["t.csv", "t.parquet", "t.arrow", "t.arrows", "parts"] {
            let files = Files::new([path(name)]);
            let options = crate::files::ReadOptions::of(&files, None, false).unwrap();
            let source = opener.files(&files, &options).unwrap();
            assert_eq!(source.rows(), Some(600), "{name}");
            check_source(source).unwrap_or_else(|error| panic!("{name}: {error}"));
        }
        let table = crate::table::TableSnapshot::latest(&database.registry.get("t").unwrap());
        check_source(Arc::new(table).source(control)).unwrap();
    }
}
