//! A physical tree is serialized as the list of its nodes, for the reasons that [`serial`] gives.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sigla_expr::serial;

use super::{Operator, Output, PhysicalPlan};
use crate::limits;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Node<'a> {
    operator: Cow<'a, Operator>,
    inputs: usize,
    output: Cow<'a, [Output]>,
    #[serde(with = "serial")]
    estimated_rows: f64,
}

impl Serialize for PhysicalPlan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nodes = serial::flatten(self, |plan| &plan.inputs).map(|plan| Node {
            operator: Cow::Borrowed(&plan.operator),
            inputs: plan.inputs.len(),
            output: Cow::Borrowed(&plan.output),
            estimated_rows: plan.estimated_rows,
        });
        // Some binary formats need the length first.
        nodes.collect::<Vec<_>>().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PhysicalPlan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let build = |Node { operator, output, estimated_rows, .. }, inputs| {
            Ok(Self::new(operator.into_owned(), inputs, output.into_owned(), estimated_rows))
        };
        let check_depth = |depth| limits::PLAN_DEPTH.check_planned(depth);
        serial::assemble(Vec::deserialize(deserializer)?, check_depth, |it: &Node| it.inputs, build)
            .map_err(serde::de::Error::custom)
    }
}
