//! How groups are numbered, which all of a grouping's jobs agree on.
//!
//! The first batch decides. A later one that does not fit, because a key has new values or breaks a
//! functional dependency, makes a new shape that holds both. A job then sets its groups aside and
//! starts afresh. At the end, groups of earlier shapes are added again as states.

use std::sync::Arc;

use parking_lot::Mutex;
use sigla_kernels::Scratch;

use super::dense::Dense;
use super::grouping::Grouping;
use crate::Result;
use crate::exec::{Context, Field, Kernel, Reservation};
use crate::operators::keys::{KeyEncoding, KeyLayout};
use crate::vector::{Domain, Vector};

pub(super) struct Shape {
    pub keys: Arc<KeyLayout>,
    /// Without it, keys are hashed.
    pub dense: Option<Dense>,
}

pub(super) struct Shapes(Mutex<Latest>);

struct Latest {
    shape: Option<Arc<Shape>>,
    seeks_dependencies: bool,
    /// For the interners.
    memory: Reservation,
}

impl Shapes {
    pub fn new(context: &Context) -> Self {
        Self(Mutex::new(Latest {
            shape: None,
            seeks_dependencies: true,
            memory: context.reservation(),
        }))
    }

    pub fn latest(&self) -> Option<Arc<Shape>> {
        self.0.lock().shape.clone()
    }

    /// Makes the latest shape one whose keys are hashed.
    pub fn stop_being_dense(&self, context: &Context) {
        let latest = &mut self.0.lock().shape;
        if let Some(dense) = latest.take_if(|shape| shape.dense.is_some()) {
            let codes =
                dense.keys.columns.iter().map(|it| (it.data_type.clone(), it.encoding.clone()));
            let keys = Arc::new(KeyLayout::new(codes).loosened(plain_values(context)));
            *latest = Some(Arc::new(Shape { keys, dense: None }));
        }
    }

    /// The shape to try for these keys, which did not fit `outgrown`.
    pub fn after(
        &self,
        outgrown: Option<&Arc<Shape>>,
        has_broken_dependency: bool,
        keys: &[&Vector],
        grouping: &Grouping,
        scratch: Scratch<'_>,
    ) -> Result<Arc<Shape>> {
        let mut latest = self.0.lock();
        latest.seeks_dependencies &= !has_broken_dependency;
        if let Some(newer) =
            latest.shape.as_ref().filter(|it| outgrown.is_none_or(|old| !Arc::ptr_eq(it, old)))
        {
            return Ok(newer.clone());
        }
        let context = &grouping.context;
        let codes =
            grouping.keys.fields().iter().zip(keys).enumerate().map(|(key, (field, vector))| {
                let own = outgrown.map(|shape| &shape.keys.columns[key].encoding);
                Ok((field.data_type().clone(), encoding(field, own, vector, context, scratch)?))
            });
        let mut layout = KeyLayout::new(codes.collect::<Result<Vec<_>>>()?);
        let interners = layout.columns.iter().map(|column| match &column.encoding {
            KeyEncoding::Interned(interner, _) => interner.bytes(),
            _ => 0,
        });
        latest.memory.resize(interners.sum())?;

        let may_be_dense = outgrown.is_none_or(|shape| shape.dense.is_some());
        let mut dense = None;
        if may_be_dense {
            let shared = Arc::new(layout);
            dense = Dense::new(&shared, keys, latest.seeks_dependencies, grouping, scratch)?;
            layout = crate::exec::reclaim(shared)?;
        }
        if dense.is_none() {
            layout = layout.loosened(plain_values(context));
        }
        Ok(latest.shape.insert(Arc::new(Shape { keys: Arc::new(layout), dense })).clone())
    }
}

fn encoding(
    field: &Field,
    own: Option<&KeyEncoding>,
    vector: &Vector,
    context: &Context,
    scratch: Scratch<'_>,
) -> Result<KeyEncoding> {
    match &field.domain {
        _ if field.data_type().is_nested() || !context.allows(Kernel::HashOfWords) => {
            own.cloned().map_or_else(|| KeyEncoding::plain(field.data_type()), Ok)
        }
        Some(domain) => Ok(KeyEncoding::Closed(domain.clone())),
        None => {
            // Keys that rise would otherwise outgrow one range after another.
            let expected = field.expected.and_then(|it| Domain::range(field.data_type(), it, true));
            let expected = expected.map(KeyEncoding::Range);
            let most = match own {
                Some(KeyEncoding::Interned(interner, _))
                    if !context.has_room(2 * interner.bytes()) =>
                {
                    0
                }
                // Each value of a dictionary is interned once, for all the rows that have it.
                _ if vector.codes().is_some() => context.repeated_values,
                _ => plain_values(context),
            };
            KeyEncoding::holding(
                own.or(expected.as_ref()),
                field.data_type(),
                vector,
                most,
                scratch,
            )
        }
    }
}

/// How many plain strings are interned at most. Each row is hashed either way, so that pays only while
/// the numbers make a small domain.
fn plain_values(context: &Context) -> usize {
    const SMALL_DOMAIN: usize = 1 << 13;
    context.dictionary_values.min(SMALL_DOMAIN)
}

impl Shape {
    pub fn kernel(&self, grouping: &Grouping) -> Kernel {
        match &self.dense {
            Some(dense) if dense.has_dependencies() => Kernel::LeadingKeys,
            Some(dense) => grouping.dense_kernel(dense.size),
            None if self.keys.is_one_word() => Kernel::HashOfWords,
            None => Kernel::HashOfBytes,
        }
    }
}
