//! What the driver says of itself and of its tables, in ADBC's nested schemas.

use std::collections::HashSet;
use std::sync::Arc;

use adbc_core::constants::ADBC_VERSION_1_1_0;
use adbc_core::error::{Result, Status};
use adbc_core::options::{InfoCode, ObjectDepth};
use adbc_core::schemas::*;
use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::*;
use sigla::arrow_buffer::{NullBuffer, OffsetBuffer};
use sigla::arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use sigla::planner::types;
use sigla::{Database, Row, ValueRef};

use crate::connection::Settings;
use crate::error::{convert, error};
use crate::results::exported;

/// sigla has one catalog with one schema. They have no names, so that tools put none before a table's.
pub const UNNAMED: &str = "";
const TABLE: &str = "table";
const VIEW: &str = "view";

pub fn check_unnamed(name: Option<&str>) -> Result<()> {
    match name {
        None | Some(UNNAMED) => Ok(()),
        Some(name) => {
            Err(error(Status::NotFound, format!("there is no catalog or schema \"{name}\"")))
        }
    }
}

pub fn table_types() -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(GET_TABLE_TYPES_SCHEMA.clone(), vec![strings([TABLE, VIEW])])?)
}

pub fn info(wanted: Option<HashSet<InfoCode>>) -> Result<RecordBatch> {
    use InfoCode::*;
    let version = env!("CARGO_PKG_VERSION");
    // The union's first three members, in its order.
    let members: [(&[InfoCode], ArrayRef); 3] = [
        (
            &[VendorName, VendorVersion, DriverName, DriverVersion],
            strings(["sigla", version, "ADBC sigla driver", version]),
        ),
        (&[VendorSql, VendorSubstrait], Arc::new(BooleanArray::from(vec![true, false]))),
        (&[DriverAdbcVersion], Arc::new(Int64Array::from(vec![i64::from(ADBC_VERSION_1_1_0)]))),
    ];
    let (mut codes, mut kinds, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
    for (kind, (own, _)) in (0..).zip(&members) {
        for (offset, code) in (0..).zip(*own) {
            if wanted.as_ref().is_none_or(|wanted| wanted.contains(code)) {
                codes.push(u32::from(code));
                kinds.push(kind);
                offsets.push(offset);
            }
        }
    }
    let DataType::Union(fields, _) = GET_INFO_SCHEMA.field(1).data_type() else {
        return Err(error(Status::Internal, "ADBC's info values are not a union"));
    };
    let others = fields.iter().skip(members.len()).map(|(_, it)| new_empty_array(it.data_type()));
    let children = members.into_iter().map(|(_, values)| values).chain(others).collect();
    let values = UnionArray::try_new(fields.clone(), kinds.into(), Some(offsets.into()), children)?;
    let columns: Vec<ArrayRef> = vec![Arc::new(UInt32Array::from(codes)), Arc::new(values)];
    Ok(RecordBatch::try_new(GET_INFO_SCHEMA.clone(), columns)?)
}

/// Which objects are wanted. Names are patterns of `LIKE`.
pub struct Filter<'a> {
    pub depth: ObjectDepth,
    pub catalog: Option<&'a str>,
    pub schema: Option<&'a str>,
    pub table: Option<&'a str>,
    pub table_types: Option<Vec<&'a str>>,
    pub column: Option<&'a str>,
}

pub struct Catalog<'a> {
    pub database: &'a Database,
    pub settings: Arc<Settings>,
}

struct Table {
    name: String,
    kind: &'static str,
    /// With their positions, from 1.
    columns: Vec<(i32, Field)>,
    primary_key: Vec<String>,
}

impl Catalog<'_> {
    pub fn table_schema(&self, name: &str) -> Result<Schema> {
        let is_named = |known: &String| known.eq_ignore_ascii_case(name);
        let schema = match self.database.table(name) {
            Ok(table) => table.schema.clone(),
            Err(_) if self.names().map_err(convert)?.iter().any(is_named) => {
                self.view_schema(name).map_err(convert)?
            }
            Err(missing) => return Err(error(Status::NotFound, missing)),
        };
        Ok(exported(&schema, self.settings.string_views))
    }

    pub fn objects(&self, filter: &Filter<'_>) -> Result<RecordBatch> {
        let levels = match filter.depth {
            ObjectDepth::Catalogs => 1,
            ObjectDepth::Schemas => 2,
            ObjectDepth::Tables => 3,
            ObjectDepth::Columns | ObjectDepth::All => 4,
        };
        let like = self.settings.session.prepare("SELECT ?::VARCHAR ILIKE ?::VARCHAR ESCAPE '\\'");
        let like = like.map_err(convert)?;
        let matches = |name: &str, pattern: Option<&str>| -> sigla::Result<bool> {
            let (Some(pattern), mut row) = (pattern, Row::new()) else { return Ok(true) };
            like.query_row(&[name.into(), pattern.into()], &mut row)?;
            Ok(row.get(0) == Some(ValueRef::Boolean(true)))
        };
        let catalogs = usize::from(matches(UNNAMED, filter.catalog).map_err(convert)?);
        let has_schema = levels >= 2 && matches(UNNAMED, filter.schema).map_err(convert)?;
        let schemas = catalogs * usize::from(has_schema);
        let tables = match schemas > 0 && levels >= 3 {
            true => self.tables(filter, levels == 4, matches).map_err(convert)?,
            false => Vec::new(),
        };
        let listed =
            lists(vec![tables.len(); schemas], table_array(&tables, levels == 4)?, levels >= 3)?;
        let names = strings(vec![UNNAMED; schemas]);
        let schema_array = structs(
            &OBJECTS_DB_SCHEMA_SCHEMA,
            schemas,
            &[("db_schema_name", names), ("db_schema_tables", listed)],
        )?;
        let listed = lists(vec![schemas; catalogs], schema_array, levels >= 2)?;
        let columns = vec![strings(vec![UNNAMED; catalogs]), listed];
        Ok(RecordBatch::try_new(GET_OBJECTS_SCHEMA.clone(), columns)?)
    }

    /// Those of tables and views.
    fn names(&self) -> sigla::Result<Vec<String>> {
        let batches = self.settings.session.clone().execute("SHOW TABLES")?.batches;
        let names = batches.iter().flat_map(|batch| batch.column(0).as_string_view());
        Ok(names.flatten().map(str::to_owned).collect())
    }

    fn view_schema(&self, name: &str) -> sigla::Result<SchemaRef> {
        let sql = format!("SELECT * FROM \"{}\"", name.replace('"', "\"\""));
        Ok(self.settings.session.stream(&sql, Vec::new())?.schema())
    }

    fn tables(
        &self,
        filter: &Filter<'_>,
        with_columns: bool,
        matches: impl Fn(&str, Option<&str>) -> sigla::Result<bool>,
    ) -> sigla::Result<Vec<Table>> {
        let mut tables = Vec::new();
        for name in self.names()? {
            let definition = self.database.table(&name).ok();
            let kind = if definition.is_some() { TABLE } else { VIEW };
            let is_kind =
                |wanted: &Vec<&str>| wanted.iter().any(|it| it.eq_ignore_ascii_case(kind));
            if !(filter.table_types.as_ref().is_none_or(is_kind) && matches(&name, filter.table)?) {
                continue;
            }
            let (fields, key) = match &definition {
                _ if !with_columns => (Fields::empty(), &[][..]),
                Some(table) => (table.schema.fields().clone(), &table.primary_key[..]),
                // A view whose table or file is gone is still listed.
                None => (
                    self.view_schema(&name).map_or(Fields::empty(), |it| it.fields.clone()),
                    &[][..],
                ),
            };
            let mut columns = Vec::new();
            for (position, field) in (1..).zip(&fields) {
                if matches(field.name(), filter.column)? {
                    columns.push((position, Field::clone(field)));
                }
            }
            let primary_key = key.iter().map(|column| fields[*column].name().clone()).collect();
            tables.push(Table { name, kind, columns, primary_key });
        }
        Ok(tables)
    }
}

fn table_array(tables: &[Table], with_columns: bool) -> Result<ArrayRef> {
    let columns = Vec::from_iter(tables.iter().flat_map(|table| &table.columns));
    let fields = || columns.iter().map(|(_, field)| field);
    let type_name = |field: &Field| types::name(&types::normalize(field.data_type()));
    let positions = Int32Array::from_iter_values(columns.iter().map(|(position, _)| *position));
    let nullable = Int16Array::from_iter_values(fields().map(|it| it.is_nullable().into()));
    let column_array = structs(
        &COLUMN_SCHEMA,
        columns.len(),
        &[
            ("column_name", strings(fields().map(Field::name))),
            ("ordinal_position", Arc::new(positions)),
            ("xdbc_type_name", strings(fields().map(type_name))),
            ("xdbc_nullable", Arc::new(nullable)),
            (
                "xdbc_is_nullable",
                strings(fields().map(|it| if it.is_nullable() { "YES" } else { "NO" })),
            ),
        ],
    )?;

    let keys = Vec::from_iter(tables.iter().map(|it| &it.primary_key).filter(|it| !it.is_empty()));
    let key_names = strings(Vec::from_iter(keys.iter().copied().flatten()));
    let constraint_array = structs(
        &CONSTRAINT_SCHEMA,
        keys.len(),
        &[
            ("constraint_type", strings(vec!["PRIMARY KEY"; keys.len()])),
            ("constraint_column_names", lists(keys.iter().map(|it| it.len()), key_names, true)?),
        ],
    )?;

    let widths = tables.iter().map(|table| table.columns.len());
    let constraints = tables.iter().map(|table| usize::from(!table.primary_key.is_empty()));
    structs(
        &TABLE_SCHEMA,
        tables.len(),
        &[
            ("table_name", strings(tables.iter().map(|table| &table.name))),
            ("table_type", strings(tables.iter().map(|table| table.kind))),
            ("table_columns", lists(widths, column_array, with_columns)?),
            ("table_constraints", lists(constraints, constraint_array, with_columns)?),
        ],
    )
}

fn strings(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

/// Lists of these lengths. They are NULL below the depth that was asked for.
fn lists(
    lengths: impl IntoIterator<Item = usize>,
    elements: ArrayRef,
    are_valid: bool,
) -> Result<ArrayRef> {
    let offsets = OffsetBuffer::from_lengths(lengths);
    let nulls = (!are_valid).then(|| NullBuffer::new_null(offsets.len() - 1));
    let item = Field::new_list_field(elements.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, elements, nulls)?))
}

/// Structs whose other fields are NULL.
fn structs(of: &DataType, rows: usize, known: &[(&str, ArrayRef)]) -> Result<ArrayRef> {
    let fields: Fields = types::parts_of(of).into();
    let part = |field: &Arc<Field>| match known.iter().find(|(name, _)| name == field.name()) {
        Some((_, values)) => values.clone(),
        None => new_null_array(field.data_type(), rows),
    };
    let parts = fields.iter().map(part).collect();
    Ok(Arc::new(StructArray::try_new(fields, parts, None)?))
}
