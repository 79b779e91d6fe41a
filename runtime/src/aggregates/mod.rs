//! The bodies of aggregate functions.
//!
//! Each is an [`Accumulator`], which holds one state for every group in columns of its own. States
//! can be taken out as columns and merged into another accumulator. That one path serves threads,
//! partitions, keys whose numbering changes, and a host's shuffles.
//!
//! To add an aggregate, give it a [`Builtin`](builtin::Builtin) in its family's file.

mod accumulator;
mod bits;
mod builtin;
mod collect;
mod columns;
mod count;
mod counter;
mod distribution;
mod host;
mod min_max;
mod moments;
mod pick;
mod quantile;
mod ranks;
pub(crate) mod ratio;
mod spans;
mod sum;

use std::sync::Arc;

use arrow_schema::DataType;
use sigla_planner::function::{AggregateFunction, AggregateSignature};

pub use self::accumulator::{Accumulator, GroupedRows, Groups};
pub(crate) use self::builtin::{builtin, descriptions};
pub(crate) use self::counter::Counter;
pub use self::host::HostAggregate;
pub(crate) use self::quantile::Quantiles;
use crate::exec::Field;
use crate::{Error, Result};

/// An aggregate function that the planner knows only by its signature.
pub(crate) trait AggregateBody: AggregateSignature {
    /// An accumulator with no groups, for arguments that have the signature's types.
    fn accumulator(&self, arguments: &[Field]) -> Result<Box<dyn Accumulator>>;

    /// If it is a median or a quantile, which a window finds with no accumulator.
    fn quantiles(&self, _arguments: &[DataType]) -> Option<Quantiles> {
        None
    }
}

/// Makes the accumulators of one call.
pub(crate) type Factory = Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>;

/// The function whose accumulator also serves this one, so that calls of both can share it.
pub(crate) fn family(function: &AggregateFunction) -> AggregateFunction {
    match function {
        AggregateFunction::Avg | AggregateFunction::WrappingSum => AggregateFunction::Sum,
        // The least value is as good as any, and does not depend on the threads' timing.
        AggregateFunction::AnyValue => AggregateFunction::Min,
        other => other.clone(),
    }
}

/// `find` gives the body of a function that is no variant.
pub(crate) fn factory(
    function: &AggregateFunction,
    arguments: Vec<Field>,
    find: impl FnOnce(&str) -> Result<Arc<dyn AggregateBody>>,
) -> Result<Factory> {
    let make = match family(function) {
        AggregateFunction::Count => count::accumulator,
        AggregateFunction::Sum => sum::accumulator,
        AggregateFunction::Min => min_max::least,
        AggregateFunction::Max => min_max::greatest,
        other => {
            let (name, body) = (other.name(), find(other.name())?);
            let own = AggregateFunction::Other(body.clone());
            let types: Vec<_> = arguments.iter().map(|it| it.data_type().clone()).collect();
            // The plan may come from a session that has another function of this name.
            if own.signature(&types).ok() != other.signature(&types).ok()
                || own.state(&types) != other.state(&types)
            {
                return Err(Error::not_as_planned("aggregate", name));
            }
            return Ok(Box::new(move || body.accumulator(&arguments)));
        }
    };
    Ok(Box::new(move || make(&arguments)))
}

/// Makes room for the state of each of `groups` groups.
fn grow<T: Clone>(states: &mut Vec<T>, groups: usize, start: T) -> &mut [T] {
    if states.is_empty() {
        // Zeroed memory can come straight from the system, and be touched only where it is used.
        *states = vec![start; groups];
    } else if states.len() < groups {
        states.resize(groups, start);
    }
    states
}

fn bytes_of<T>(states: &Vec<T>) -> usize {
    states.capacity() * size_of::<T>()
}
