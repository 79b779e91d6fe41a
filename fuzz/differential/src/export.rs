//! A scenario as files, for `compare.py`.

use std::fs::{self, File};
use std::path::Path;

use arrow_ipc::writer::FileWriter;

use crate::Result;
use crate::scenario::{Scenario, Step};

/// Writes an Arrow file for each table, and `steps.tsv`, whose lines are one of:
///
/// | First field | The others |
/// |---|---|
/// | `table` | its name; its primary key's columns, with commas |
/// | `set` | a statement for sigla alone |
/// | `write` | a statement |
/// | `query` | how many leading columns are in a fixed order; whether it may fail; the query |
pub fn export(scenario: &Scenario, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut lines = Vec::new();
    for table in &scenario.tables {
        let file = File::create(folder.join(&table.name).with_extension("arrow"))?;
        let mut writer = FileWriter::try_new_buffered(file, table.rows.schema_ref())?;
        writer.write(&table.rows)?;
        writer.finish()?;
        lines.push(format!("table\t{}\t{}", table.name, table.primary_key.join(",")));
    }
    lines.push(format!("set\tSET low_cardinality_threshold = {}", scenario.threshold));
    lines.extend(scenario.steps.iter().map(|step| match step {
        Step::Write(sql) => format!("write\t{sql}"),
        Step::Query(query) => {
            format!("query\t{}\t{}\t{}", query.ordered_columns, query.may_fail, query.sql)
        }
    }));
    Ok(fs::write(folder.join("steps.tsv"), lines.join("\n"))?)
}
