//! Several files as one source, in their [unified](super::schema) columns.
//!
//! A column that a file has in the right type passes through, with its zone maps and the tests on it.
//! One that its path gives, or that it lacks, is a constant, which can rule the file out before any of
//! its data is read.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{self, Poll, ready};

use arrow_array::{Array, ArrayRef, DictionaryArray, Int32Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use sigla_kernels::Mask;
use sigla_planner::{ColumnStatistics, Scalar, types};

use super::chunk::{Cause, OpenFile, guarded, in_column};
use super::convert::convert;
use super::open::Opener;
use super::partitions::Constants;
use super::schema;
use crate::Result;
use crate::source::{ColumnRequest, ScanRequest, Split, Splits, TableSource, merge_min_max};
use crate::vector::{ColumnData, Vector, ZoneMap};

/// Figures of the opening, for `EXPLAIN ANALYZE`.
pub(super) type Counts = Vec<(&'static str, u64)>;

pub(super) struct FileSet {
    schema: SchemaRef,
    members: Vec<Arc<Member>>,
    counts: Counts,
}

struct Member {
    file: OpenFile,
    rows: usize,
    /// The unified columns, in their SQL types.
    schema: SchemaRef,
    origins: Vec<Origin>,
}

/// Where a file has a column.
enum Origin {
    Same(usize),
    /// In another type.
    Converted(usize),
    /// An array of one value.
    Constant(ArrayRef, Box<ZoneMap>),
}

impl FileSet {
    /// A lone file that needs nothing added is its own source.
    pub fn of(
        files: Vec<OpenFile>,
        constants: Vec<Constants>,
        counts: Counts,
        opener: &Opener,
    ) -> Result<Arc<dyn TableSource>> {
        if let ([file], [[]], []) =
            (&files[..], &constants.iter().map(|it| &it[..]).collect_vec()[..], &counts[..])
        {
            return Ok(file.source.clone());
        }
        let schema = Arc::new(schema::unify(&files, &constants, opener)?);
        let members = files.into_iter().zip(constants).map(|(file, constants)| {
            opener.control.check()?;
            let path = file.path.clone();
            guarded(&path, || Member::new(file, &constants, &schema)).map(Arc::new)
        });
        let members = members.collect::<Result<Vec<_>>>()?;
        let fields = schema.fields().iter().enumerate().map(|(column, field)| {
            let (encoded, plain): (Vec<_>, Vec<_>) =
                members.iter().partition(|it| it.has_dictionary(column));
            match field.data_type().is_string() && total_rows(encoded) > total_rows(plain) {
                true => {
                    Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8View, true)
                }
                false => field.as_ref().clone(),
            }
        });
        Ok(Arc::new(Self { schema: Arc::new(Schema::new(fields.collect_vec())), members, counts }))
    }
}

fn total_rows<'a>(members: impl IntoIterator<Item = &'a Arc<Member>>) -> usize {
    members.into_iter().fold(0, |rows, member| rows.saturating_add(member.rows))
}

impl Member {
    fn new(file: OpenFile, constants: &Constants, schema: &SchemaRef) -> Result<Self, Cause> {
        let (own, rows) = (file.source.schema(), file.source.rows().unwrap_or_default());
        let positions: HashMap<_, _> =
            own.fields().iter().map(|field| field.name().to_ascii_lowercase()).zip(0..).collect();
        let origin = |field: &Field| -> Result<Origin, Cause> {
            let (name, data_type) = (field.name().to_ascii_lowercase(), field.data_type());
            if let Some(&at) = positions.get(&name) {
                let is_same = types::normalize(own.field(at).data_type()) == *data_type;
                return Ok(if is_same { Origin::Same(at) } else { Origin::Converted(at) });
            }
            let value = match constants.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)) {
                Some((_, value)) => convert(value, data_type)?,
                None => new_null_array(data_type, 1),
            };
            let known = (value.logical_null_count() == 0).then(|| Scalar::from_array(&value, 0));
            let range = known.transpose()?.map(|known| (known.clone(), known));
            let null_count = Some(if range.is_some() { 0 } else { rows });
            Ok(Origin::Constant(value, Box::new(ZoneMap { range, null_count, rows })))
        };
        let origins =
            schema.fields().iter().map(|it| origin(it).map_err(|e| in_column(it.name(), e)));
        Ok(Self { origins: origins.try_collect()?, file, rows, schema: schema.clone() })
    }

    fn has_dictionary(&self, column: usize) -> bool {
        match self.origins[column] {
            Origin::Same(at) => {
                matches!(self.file.source.schema().field(at).data_type(), DataType::Dictionary(..))
            }
            Origin::Converted(_) => false,
            Origin::Constant(..) => true,
        }
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        if let Origin::Constant(_, zone_map) = &self.origins[column] {
            Some(zone_map)
        } else {
            None
        }
    }

    fn statistics(&self, column: usize) -> ColumnStatistics {
        let mut statistics = ColumnStatistics::default();
        match &self.origins[column] {
            Origin::Same(at) => statistics = self.file.source.statistics(*at),
            Origin::Converted(_) => {}
            Origin::Constant(_, zone_map) => {
                statistics.range.clone_from(&zone_map.range);
                statistics.nulls = zone_map.null_count.unwrap_or_default() as u64;
                statistics.distinct = Some(zone_map.range.is_some().into());
            }
        }
        statistics
    }

    /// None if its constants show that the query needs none of its rows.
    fn scan(&self, request: &ScanRequest) -> Result<Option<Box<dyn Splits>>> {
        if !request.may_match(&|column| self.zone_map(column))? {
            return Ok(None);
        }
        for column in request.tested_columns() {
            if let Origin::Constant(value, _) = &self.origins[column]
                && !request.admits_any(column, &Vector::Plain(value.clone()))?
            {
                return Ok(None);
            }
        }
        let own = request.columns().iter().filter_map(|column| match self.origins[*column] {
            Origin::Same(at) | Origin::Converted(at) => Some(at),
            Origin::Constant(..) => None,
        });
        let same =
            |column| if let Origin::Same(at) = self.origins[column] { Some(at) } else { None };
        self.file.source.scan(&request.for_part(&own.collect_vec(), same)).map(Some)
    }
}

impl TableSource for FileSet {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> Option<usize> {
        Some(total_rows(&self.members))
    }

    fn statistics(&self, column: usize) -> ColumnStatistics {
        let all = self.members.iter().map(|member| (member.statistics(column), member.rows as u64));
        let (all, mut merged) = (all.collect_vec(), ColumnStatistics::default());
        merged.nulls = all.iter().fold(0, |nulls, (own, _)| nulls.saturating_add(own.nulls));
        let filled = all.iter().filter(|(own, rows)| own.nulls < *rows).map(|(own, _)| own);
        let ranges: Option<Vec<_>> = filled.clone().map(|own| own.range.as_ref()).collect();
        merged.range = ranges.and_then(|ranges| merge_min_max(ranges.into_iter()));
        // Files with the same ends are taken to have the same values, and others to have other ones.
        let mut by_range = HashMap::<_, u64>::new();
        merged.distinct =
            filled.map(|own| Some((&own.range, own.distinct?))).try_fold(0_u64, |all, own| {
                let (range, distinct) = own?;
                let most = by_range.entry(range).or_default();
                let more = distinct.saturating_sub(*most);
                *most += more;
                Some(all.saturating_add(more))
            });
        merged
    }

    fn scan(&self, request: &ScanRequest) -> Result<Box<dyn Splits>> {
        self.counts.iter().for_each(|(name, amount)| request.count(name, *amount));
        let mut members = self.members.clone();
        request.most_promising_first(&mut members, |member, column| member.zone_map(column));
        let (rows, members) = (total_rows(&members), members.into_iter());
        Ok(Box::new(SetSplits { request: request.clone(), members, rows, current: None }))
    }
}

struct SetSplits {
    request: ScanRequest,
    /// The files that have not been started, and their rows.
    members: std::vec::IntoIter<Arc<Member>>,
    rows: usize,
    current: Option<(Arc<Member>, Box<dyn Splits>)>,
}

impl Splits for SetSplits {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Split>>>> {
        loop {
            if let Some((member, splits)) = &mut self.current
                && let Some(split) = ready!(splits.poll_next(cx))?
            {
                return Poll::Ready(Ok(Some(Box::new(SetSplit { member: member.clone(), split }))));
            }
            self.current = None;
            let Some(member) = self.members.next() else { return Poll::Ready(Ok(None)) };
            self.request.context.control.check()?;
            self.rows = self.rows.saturating_sub(member.rows);
            self.current = member.scan(&self.request)?.map(|splits| (member, splits));
            let figure = if self.current.is_some() { "files_read" } else { "files_skipped" };
            self.request.count(figure, 1);
        }
    }

    fn backlog(&self) -> usize {
        self.current.as_ref().map_or(0, |(_, splits)| splits.backlog()).saturating_add(self.rows)
    }
}

struct SetSplit {
    member: Arc<Member>,
    split: Box<dyn Split>,
}

impl Split for SetSplit {
    fn rows(&self) -> usize {
        self.split.rows()
    }

    fn zone_map(&self, column: usize) -> Option<&ZoneMap> {
        match self.member.origins[column] {
            Origin::Same(at) => self.split.zone_map(at),
            _ => self.member.zone_map(column),
        }
    }

    fn keep_live(&self, mask: &mut Mask) {
        self.split.keep_live(mask);
    }

    fn poll_column(
        &mut self,
        cx: &mut task::Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<Result<ColumnData>> {
        let Member { file, schema, origins, .. } = &*self.member;
        let (field, rows) = (schema.field(request.column), request.rows.len());
        let array = match &origins[request.column] {
            Origin::Same(at) => return self.split.poll_column(cx, &request.with_column(*at)),
            Origin::Converted(at) => {
                let own = ready!(self.split.poll_column(cx, &request.with_column(*at)))?;
                let own = own.vector.to_array(request.scratch)?;
                let convert = || convert(&own, field.data_type());
                guarded(&file.path, || convert().map_err(|cause| in_column(field.name(), cause)))?
            }
            Origin::Constant(value, _) if value.logical_null_count() > 0 => {
                new_null_array(field.data_type(), rows)
            }
            Origin::Constant(value, _) => {
                Arc::new(DictionaryArray::try_new(Int32Array::from_value(0, rows), value.clone())?)
            }
        };
        Poll::Ready(Ok(array.into()))
    }

    fn poll_advance(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<bool>> {
        self.split.poll_advance(cx)
    }
}
