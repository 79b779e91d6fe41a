//! Changes what a Parquet schema says of its leaves, where the parquet crate would say otherwise.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type};

/// What a leaf of bytes is to be annotated as.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::files) enum Annotation {
    String,
    Uuid,
    Interval,
    Bytes,
}

/// The schema with these annotations, one for each leaf in turn. With none, a leaf stays as it is.
pub(in crate::files) fn annotate(
    schema: &SchemaDescriptor,
    leaves: Vec<Option<Annotation>>,
) -> Result<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(annotated(schema.root_schema(), &mut leaves.into_iter())?))
}

fn annotated(
    node: &Type,
    leaves: &mut impl Iterator<Item = Option<Annotation>>,
) -> Result<Arc<Type>> {
    let length = match node {
        Type::GroupType { basic_info, fields } => {
            let fields =
                fields.iter().map(|field| annotated(field, leaves)).collect::<Result<_>>()?;
            return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
        }
        Type::PrimitiveType { type_length, .. } => *type_length,
    };
    let Some(annotation) = leaves.next().flatten() else { return Ok(Arc::new(node.clone())) };
    let bytes = Type::primitive_type_builder(node.name(), node.get_physical_type())
        .with_repetition(node.get_basic_info().repetition())
        .with_length(length);
    let leaf = match annotation {
        Annotation::String => bytes.with_logical_type(Some(LogicalType::String)),
        Annotation::Uuid => bytes.with_logical_type(Some(LogicalType::Uuid)),
        Annotation::Interval => bytes.with_converted_type(ConvertedType::INTERVAL),
        Annotation::Bytes => bytes,
    };
    leaf.build().map(Arc::new)
}
