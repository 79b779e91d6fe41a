//! Types and schemas. Arrow's own forms for them recurse, and admit types that no array can have.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{
    DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit, UnionFields, UnionMode,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Portable, assemble, flatten};
use crate::{Error, Result, limits, types};

#[derive(Serialize, Deserialize)]
#[serde(remote = "TimeUnit")]
enum Unit {
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

/// A field, but for its type.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    name: String,
    nullable: bool,
    metadata: BTreeMap<String, String>,
}

impl Head {
    fn of(field: &FieldRef) -> Self {
        let metadata = field.metadata().clone().into_iter().collect();
        Self { name: field.name().clone(), nullable: field.is_nullable(), metadata }
    }

    fn with(self, data_type: DataType) -> FieldRef {
        let field = Field::new(self.name, data_type, self.nullable);
        Arc::new(field.with_metadata(self.metadata.into_iter().collect()))
    }
}

macro_rules! type_nodes {
    ($($leaf:ident),*) => {
        /// One level of a type. Only a union's members can be in a layout that is not
        /// [normal](types::normalize).
        #[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub enum TypeNode {
            $($leaf,)*
            Uuid,
            Interval,
            Decimal128(u8, i8),
            Decimal256(u8, i8),
            Timestamp(#[serde(with = "Unit")] TimeUnit, Option<Arc<str>>),
            Time64(#[serde(with = "Unit")] TimeUnit),
            Duration(#[serde(with = "Unit")] TimeUnit),
            List(Head),
            Map(Head),
            Struct(Vec<Head>),
            Union { ids: Vec<i8>, members: Vec<Head>, is_dense: bool },
        }

        impl TypeNode {
            fn of(data_type: &DataType) -> Result<Self> {
                Ok(match *data_type {
                    $(DataType::$leaf => Self::$leaf,)*
                    _ if *data_type == types::UUID => Self::Uuid,
                    _ if *data_type == types::INTERVAL => Self::Interval,
                    DataType::Decimal128(precision, scale) => Self::Decimal128(precision, scale),
                    DataType::Decimal256(precision, scale) => Self::Decimal256(precision, scale),
                    DataType::Timestamp(unit, ref zone) => Self::Timestamp(unit, zone.clone()),
                    DataType::Time64(unit) => Self::Time64(unit),
                    DataType::Duration(unit) => Self::Duration(unit),
                    DataType::List(ref item) => Self::List(Head::of(item)),
                    DataType::Map(ref entry, false) => Self::Map(Head::of(entry)),
                    DataType::Struct(ref parts) => Self::Struct(parts.iter().map(Head::of).collect()),
                    DataType::Union(ref members, mode) => {
                        let (ids, members) = members.iter().map(|(id, it)| (id, Head::of(it))).unzip();
                        Self::Union { ids, members, is_dense: mode == UnionMode::Dense }
                    }
                    _ => return Err(Error::unsupported(format!("serializing the type {data_type}"))),
                })
            }

            fn with(self, mut parts: Vec<DataType>) -> Result<DataType> {
                let fields = |heads: Vec<Head>, parts| heads.into_iter().zip(parts).map(|(head, it)| head.with(it));
                Ok(match self {
                    $(Self::$leaf => DataType::$leaf,)*
                    Self::Uuid => types::UUID,
                    Self::Interval => types::INTERVAL,
                    Self::Decimal128(precision, scale) => DataType::Decimal128(precision, scale),
                    Self::Decimal256(precision, scale) => DataType::Decimal256(precision, scale),
                    Self::Timestamp(unit, zone) => DataType::Timestamp(unit, zone),
                    Self::Time64(unit) => DataType::Time64(unit),
                    Self::Duration(unit) => DataType::Duration(unit),
                    Self::List(item) => DataType::List(item.with(parts.remove(0))),
                    Self::Map(entry) => DataType::Map(entry.with(parts.remove(0)), false),
                    Self::Struct(heads) => DataType::Struct(fields(heads, parts).collect()),
                    Self::Union { ids, members, is_dense } => {
                        let mode = if is_dense { UnionMode::Dense } else { UnionMode::Sparse };
                        DataType::Union(UnionFields::try_new(ids, fields(members, parts))?, mode)
                    }
                })
            }
        }
    };
}

type_nodes!(
    Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64,
    Date32, Utf8View, BinaryView, Utf8, Binary
);

impl TypeNode {
    fn parts(&self) -> usize {
        match self {
            Self::List(_) | Self::Map(_) => 1,
            Self::Struct(heads) | Self::Union { members: heads, .. } => heads.len(),
            _ => 0,
        }
    }
}

impl Portable for DataType {
    type Form = Vec<TypeNode>;

    fn to_form(&self) -> Result<Self::Form> {
        flatten(self, types::children).map(TypeNode::of).collect()
    }

    fn from_form(nodes: Self::Form) -> Result<Self> {
        let check_depth = |depth| limits::TYPE_NESTING.check(depth);
        let data_type = assemble(nodes, check_depth, TypeNode::parts, TypeNode::with)?;
        types::check(&data_type).map(|()| data_type)
    }
}

/// A table's columns.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemaForm {
    fields: Vec<(Head, Vec<TypeNode>)>,
    metadata: BTreeMap<String, String>,
}

impl Portable for SchemaRef {
    type Form = SchemaForm;

    fn to_form(&self) -> Result<SchemaForm> {
        let field = |field| Ok((Head::of(field), field.data_type().to_form()?));
        let fields = self.fields().iter().map(field).collect::<Result<_>>()?;
        Ok(SchemaForm { fields, metadata: self.metadata().clone().into_iter().collect() })
    }

    fn from_form(SchemaForm { fields, metadata }: SchemaForm) -> Result<Self> {
        let field = |(head, nodes): (Head, _)| DataType::from_form(nodes).map(|it| head.with(it));
        let fields: Vec<_> = fields.into_iter().map(field).try_collect()?;
        Ok(Arc::new(Schema::new_with_metadata(fields, metadata.into_iter().collect())))
    }
}
