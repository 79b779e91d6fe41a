//! Group ids that are mixed-radix numbers of the keys' codes, and so need no table.
//!
//! This is a perfect hash: a group's id is `(a * B + b) * C + c` for keys with `B` and `C` codes,
//! and indexes the accumulators directly. It is chosen while clearing and scanning every slot costs
//! less than hashing the rows would. A key that has a [functional dependency](super::dependency) on
//! another is no digit.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::aggregate::append_digit;
use sigla_kernels::{CodeBuffer, Codes, Scratch};

use super::dependency::{Dependency, Outcome};
use super::grouping::Grouping;
use super::numbering::Anchor;
use crate::Result;
use crate::exec::Kernel;
use crate::operators::keys::{KeyEncoder, KeyLayout};
use crate::vector::Vector;

/// A domain this small is always dense.
const SMALL_DOMAIN: usize = 1 << 12;
/// The groups of a domain this small stay in the L2 cache, however many keys make it.
const CACHED_DOMAIN: usize = 1 << 16;
/// No larger one is: at 12 bytes or so for each group, this is 400 MB for each thread.
const LARGEST_DOMAIN: usize = 1 << 25;
/// Clearing and scanning this many slots costs about as much as hashing one row saves.
const SLOTS_PER_ROW: usize = 4;

/// Each job has its own clone.
#[derive(Clone)]
pub(super) struct Dense {
    /// The most significant first.
    digits: Vec<Digit>,
    dependencies: Vec<Dependency>,
    pub size: usize,
    pub has_broken_dependency: bool,
    /// The last batch's ids, unless they were a column's own codes.
    ids: Option<CodeBuffer>,
}

#[derive(Clone)]
struct Digit {
    key: usize,
    size: usize,
    anchor: Option<Anchor>,
}

impl Dense {
    /// A numbering that suits batches like `sample`, if the keys' domain is small enough.
    pub fn new(
        layout: &Arc<KeyLayout>,
        sample: &[&Vector],
        seeks_dependencies: bool,
        grouping: &Grouping,
        scratch: Scratch<'_>,
    ) -> Result<Option<Self>> {
        let context = &grouping.context;
        let sizes: Option<Vec<_>> =
            layout.columns.iter().map(|column| column.encoding.bound()).collect();
        // With no keys there is nothing to hash.
        let Some(sizes) = sizes.filter(|it| it.is_empty() || context.allows(Kernel::DenseArray))
        else {
            return Ok(None);
        };
        let is_large = sizes.iter().copied().fold(1, usize::saturating_mul) > CACHED_DOMAIN;
        let gains =
            context.forces(Kernel::LeadingKeys) || is_large && context.allows(Kernel::LeadingKeys);
        let dependencies = match seeks_dependencies && gains {
            true => Dependency::find(&mut KeyEncoder::new(layout), &sizes, sample, scratch)?,
            false => Vec::new(),
        };
        // A key that mostly follows from another has fewer values. With such keys first, the ids
        // that occur lie together and take few cache lines.
        let keys = (0..sizes.len()).filter(|key| dependencies.iter().all(|it| it.key != *key));
        let keys = keys.sorted_by_key(|key| sizes[*key]);
        let size = keys.clone().map(|key| sizes[key]).fold(1, usize::saturating_mul);

        let threads = context.threads();
        let least_rows =
            if context.forces(Kernel::DenseArray) { CACHED_DOMAIN * threads } else { 0 };
        let slots = grouping.keys.rows.max(least_rows).saturating_mul(SLOTS_PER_ROW) / threads;
        let bytes = size.saturating_mul(grouping.group_bytes() * threads);
        let is_affordable = size <= SMALL_DOMAIN
            || size <= LARGEST_DOMAIN.min(slots)
                && context.could_reserve(bytes)
                && context.has_room(bytes);
        if !is_affordable {
            return Ok(None);
        }
        let digits = keys.map(|key| {
            let anchor = Anchor::new(scratch.isa, &layout.columns[key].encoding, sample[key])?;
            Ok(Digit { key, size: sizes[key], anchor })
        });
        let digits = digits.collect::<Result<_>>()?;
        Ok(Some(Self { digits, dependencies, size, has_broken_dependency: false, ids: None }))
    }

    pub fn has_dependencies(&self) -> bool {
        !self.dependencies.is_empty()
    }

    /// Each row's group, unless the batch does not fit.
    pub fn assign<'a>(
        &'a mut self,
        encoder: &mut KeyEncoder,
        keys: &[&'a Vector],
        rows: usize,
        scratch: Scratch<'_>,
    ) -> Result<Option<Codes<'a>>> {
        for dependency in &mut self.dependencies {
            let outcome = dependency.check(encoder, keys, scratch)?;
            self.has_broken_dependency |= outcome == Outcome::Broken;
            if outcome != Outcome::Holds {
                return Ok(None);
            }
        }
        let (isa, mut ids, mut size) = (scratch.isa, None::<Cow<'a, CodeBuffer>>, 1);
        let zeros = self.ids.take().filter(|zeros| self.size == 1 && zeros.codes().len() >= rows);
        for Digit { key, size: radix, anchor } in &mut self.digits {
            if *radix == 1 && encoder.layout.columns[*key].encoding.domain().is_some() {
                continue;
            }
            let digit = match anchor {
                Some(anchor) => anchor.numbers(encoder, *key, keys[*key], scratch)?,
                None => encoder.numbers(scratch, *key, keys[*key])?,
            };
            let Some(digit) = digit else { return Ok(None) };
            ids = Some(match ids {
                Some(ids) => {
                    let (ids, digit) = (
                        ids.codes().with_bound(isa, size)?,
                        digit.codes().with_bound(isa, *radix)?,
                    );
                    Cow::Owned(append_digit(scratch, ids, digit)?)
                }
                None => digit,
            });
            size *= *radix;
        }
        let ids = match ids {
            Some(Cow::Borrowed(codes)) => codes,
            Some(Cow::Owned(codes)) => self.ids.insert(codes),
            None => self.ids.insert(zeros.map_or_else(|| CodeBuffer::repeat(0, rows), Ok)?),
        };
        Ok(Some(ids.codes().slice(0..rows).with_bound(isa, size)?))
    }

    /// One key of these groups.
    pub fn key(
        &self,
        layout: &KeyLayout,
        key: usize,
        ids: &[u32],
        scratch: Scratch<'_>,
    ) -> Result<Vector> {
        let dependency = self.dependencies.iter().find(|dependency| dependency.key == key);
        let stored = dependency.map_or(key, |dependency| dependency.determinant);
        let place = self.digits.iter().position(|digit| digit.key == stored).unwrap_or_default();
        let stride =
            self.digits[place + 1..].iter().map(|digit| digit.size as u32).product::<u32>();
        let Digit { size, anchor, .. } = &self.digits[place];
        let is_only = self.digits.len() == 1;
        let numbers = ids.iter().map(|id| {
            let digit = if is_only { *id } else { id / stride % *size as u32 };
            let number = anchor.as_ref().map_or(digit, |anchor| anchor.code(digit));
            u64::from(dependency.map_or(number, |dependency| dependency.number(number)))
        });
        let column = &layout.columns[key];
        column.encoding.vector(scratch, &column.data_type, numbers)
    }
}
