//! UNION ALL.

use sigla_planner::physical::Output;

use crate::Result;
use crate::exec::{Context, Field, Layout, Stream};
use crate::vector::Domain;

/// The rows of all `inputs`. Batches keep their own dictionaries, and the domain of each column is
/// the merge of the inputs', so rows are translated only if an operator above needs that.
pub(super) fn stream(inputs: Vec<Stream>, output: &[Output], context: &Context) -> Result<Stream> {
    let fields = output.iter().enumerate().map(|(position, Output { column, .. })| {
        let mut fields = inputs.iter().map(|input| &input.layout.fields()[position]);
        let domains: Option<Vec<&Domain>> =
            fields.clone().map(|field| field.domain.as_ref()).collect();
        let domain = domains.map(|domains| Domain::merge(context.isa, &column.data_type, &domains));
        let is_resident = fields.all(|field| field.is_resident);
        Ok(Field {
            column: column.clone(),
            domain: domain.transpose()?.flatten(),
            is_resident,
            expected: None,
        })
    });
    let rows = inputs.iter().map(|input| input.layout.rows).fold(0, usize::saturating_add);
    let layout = Layout::new(fields.collect::<Result<Vec<_>>>()?, rows);
    Ok(Stream::chain(inputs, layout))
}
