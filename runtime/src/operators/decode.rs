//! Late materialization: codes become strings only where the plan needs those.

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::ColumnId;

use crate::Result;
use crate::exec::{Context, Layout, Stream};
use crate::vector::Vector;

/// Turns those of `columns` that are strings or arrays of them into plain values.
pub(super) fn stream(
    input: Stream,
    columns: impl Iterator<Item = ColumnId>,
    context: &Context,
) -> Result<Stream> {
    let all = input.layout.fields();
    let mut positions: Vec<usize> = columns.map(|id| input.layout.position(id)).try_collect()?;
    positions.retain(|at| matches!(all[*at].data_type(), DataType::Utf8View | DataType::List(_)));
    if positions.is_empty() {
        return Ok(input);
    }
    let mut fields = all.to_vec();
    for position in &positions {
        let field = &mut fields[*position];
        field.is_resident |= field.domain.take().is_some();
    }
    let layout = Layout::new(fields, input.layout.rows);
    Ok(input.map(layout, context, move |batch, out, scratch| {
        out.fill(batch.rows, batch.columns.iter().cloned().map(Ok))?;
        for position in &positions {
            out.columns[*position] = Vector::Plain(batch.columns[*position].to_array(scratch)?);
        }
        Ok(())
    }))
}
