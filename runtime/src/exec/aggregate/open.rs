//! Keys whose domain is not known at the start: a host's columns, and computed integers.
//!
//! Each takes the domain of its first batch, and a wider one when a batch does not fit. The groups
//! then move to a table for the new domains. So these keys run on the same dense arrays and packed
//! words as any others.

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_kernels::Isa;

use crate::Result;
use crate::exec::layout::{Field, Layout};
use crate::vector::{ByDictionary, Domain, Integers, Vector, hull};

/// One table's keys, with the domains that it has for them now.
#[derive(Clone)]
pub(super) struct Keys {
    fields: Vec<Field>,
    rows: usize,
    open: Vec<OpenKey>,
    /// Whether an open key has ever had a domain, so that other tables' may differ.
    has_adapted: bool,
}

#[derive(Clone)]
struct OpenKey {
    key: usize,
    /// Set once it has had a batch that no domain holds.
    is_plain: bool,
    admitted: ByDictionary<()>,
}

impl Keys {
    pub fn new(layout: &Layout) -> Self {
        let can_have_domain = |data_type| {
            data_type == &DataType::Utf8View || Integers::type_bounds(data_type).is_some()
        };
        let open = layout
            .fields()
            .iter()
            .enumerate()
            .filter(|(_, field)| field.domain.is_none() && can_have_domain(field.data_type()));
        let open = open
            .map(|(key, _)| OpenKey { key, is_plain: false, admitted: ByDictionary::default() })
            .collect();
        Self { fields: layout.fields().to_vec(), rows: layout.rows, open, has_adapted: false }
    }

    pub fn layout(&self) -> Layout {
        Layout::new(self.fields.clone(), self.rows)
    }

    /// Whether every domain is final.
    pub fn are_closed(&self) -> bool {
        self.open.is_empty()
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    /// Widens the domains to hold a batch's keys, and says whether any changed. Without `may_widen`,
    /// a key that does not fit gives up its domain for good.
    pub fn admit(&mut self, isa: Isa, vectors: &[&Vector], may_widen: bool) -> Result<bool> {
        let mut changed = false;
        for open in self.open.iter_mut().filter(|open| !open.is_plain) {
            let (field, vector) = (&mut self.fields[open.key], vectors[open.key]);
            let wider = match vector {
                Vector::Coded { dictionary, .. } if *field.data_type() == DataType::Utf8View => {
                    let mut is_new = false;
                    open.admitted.get(dictionary, || {
                        is_new = true;
                        Ok(())
                    })?;
                    if !is_new {
                        continue;
                    }
                    let own = Domain { dictionary: dictionary.clone(), nullable: true };
                    union(isa, field, &own)?
                }
                _ => padded_range(isa, field, vector)?,
            };
            let sizes = [&field.domain, &wider].map(|domain| domain.as_ref().map(Domain::size));
            if sizes[0] != sizes[1] {
                field.domain = wider.filter(|_| may_widen);
                changed = true;
            }
            open.is_plain = field.domain.is_none();
        }
        self.has_adapted |= changed;
        Ok(changed)
    }

    /// Keys that hold those of all `tables`, and never change; or nothing if those agree as they are.
    pub fn settle<'a>(
        isa: Isa,
        tables: impl Iterator<Item = &'a Self> + Clone,
    ) -> Result<Option<Self>> {
        let Some(mut settled) = tables.clone().find(|keys| keys.has_adapted).cloned() else {
            return Ok(None);
        };
        for (index, open) in std::mem::take(&mut settled.open).into_iter().enumerate() {
            let field = &mut settled.fields[open.key];
            let mut is_plain = tables.clone().any(|keys| keys.open[index].is_plain);
            for other in tables.clone().filter_map(|keys| keys.fields[open.key].domain.as_ref()) {
                field.domain = union(isa, field, other)?;
                is_plain |= field.domain.is_none();
            }
            field.domain.take_if(|_| is_plain);
        }
        Ok(Some(Self { has_adapted: false, ..settled }))
    }
}

/// The field's domain together with another. If the other holds both, it is kept as it is, so that
/// its batches need no translation.
fn union(isa: Isa, field: &Field, other: &Domain) -> Result<Option<Domain>> {
    let Some(own) = &field.domain else { return Ok(Some(other.clone())) };
    if Arc::ptr_eq(&own.dictionary, &other.dictionary) {
        return Ok(Some(own.clone()));
    }
    let merged = Domain::merge(isa, field.data_type(), &[own, other])?;
    Ok(merged.map(|merged| if merged.size() == other.size() { other.clone() } else { merged }))
}

/// A range that holds the field's and the vector's. One that has to grow grows by half again, so
/// that rising keys move their groups only a few times.
fn padded_range(isa: Isa, field: &Field, vector: &Vector) -> Result<Option<Domain>> {
    let own = field.domain.as_ref().and_then(|domain| domain.dictionary.bounds());
    let bounds = match vector {
        Vector::Plain(_) => vector.integers(isa)?.map(|integers| integers.bounds),
        _ => vector.bounds().or(own),
    };
    let Some(bounds) = bounds else { return Ok(None) };
    let padded = own.map_or(bounds, |own| {
        let (least, greatest) = hull(own, bounds);
        let padding = (greatest.abs_diff(least) / 2) as i64;
        let least = if least < own.0 { least.saturating_sub(padding) } else { least };
        (least, if greatest > own.1 { greatest.saturating_add(padding) } else { greatest })
    });
    Ok(if own == Some(padded) {
        field.domain.clone()
    } else {
        Domain::range(field.data_type(), padded, true)
    })
}
