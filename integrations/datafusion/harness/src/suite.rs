//! The yardstick's queries.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::Result;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../benches/yardstick/suites");

/// DataFusion unnests only in a select list.
const UNNEST: [&str; 2] =
    ["posts, UNNEST(tags) AS t(tag)", "(SELECT unnest(tags) AS tag, score FROM posts)"];

/// Queries on one data set.
pub struct Suite {
    /// Such as `lowcard`.
    pub name: String,
    /// The data set's name.
    pub data: String,
    /// In the file's order.
    pub queries: Vec<Query>,
}

/// One query of a suite.
pub struct Query {
    /// Such as `q1.1`.
    pub name: String,
    /// In DataFusion's dialect.
    pub sql: String,
}

impl Suite {
    /// Reads a suite.
    pub fn read(name: &str) -> Result<Self> {
        let text = fs::read_to_string(format!("{FOLDER}/{name}.sql"))
            .map_err(|error| format!("cannot read suite {name}: {error}"))?;
        let mut parts = text.split("-- name: ");
        let data = parts.next().and_then(|head| head.lines().next()?.strip_prefix("-- data: "));
        let queries = parts.filter_map(|part| part.split_once('\n')).map(|(name, sql)| Query {
            name: name.to_owned(),
            sql: sql.trim().replace(UNNEST[0], UNNEST[1]),
        });
        let data = data.ok_or("a suite must start with the name of its data")?.to_owned();
        Ok(Self { name: name.to_owned(), data, queries: queries.collect() })
    }

    /// Whether some query has this word, and so may read the table or the column of that name.
    pub fn mentions(&self, name: &str) -> bool {
        let is_gap = |c: char| !c.is_alphanumeric() && c != '_';
        self.queries.iter().any(|query| query.sql.split(is_gap).contains(&name))
    }
}

/// The stem and the path of each file in `folder` that has this extension.
pub(crate) fn files(folder: &Path, extension: &str) -> Result<Vec<(String, PathBuf)>> {
    let entries = fs::read_dir(folder)
        .map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
    let paths: Vec<_> = entries.map_ok(|entry| entry.path()).try_collect()?;
    let paths = paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == extension));
    Ok(paths
        .filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path)))
        .sorted()
        .collect())
}
