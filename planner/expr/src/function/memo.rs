//! What one call in a query keeps from batch to batch.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use crate::Result;

/// The last thing that a function has prepared, such as a compiled pattern. A literal or a parameter
/// is thus prepared once, for the planner and for all threads.
#[derive(Default)]
pub(super) struct Memo(Mutex<Option<Arc<dyn Any + Send + Sync>>>);

impl Memo {
    /// What is kept if `is_it` says so, and otherwise what `make` gives, which is then kept.
    pub fn get<T: Any + Send + Sync>(
        &self,
        is_it: impl FnOnce(&T) -> bool,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = last().clone().and_then(|kept| kept.downcast().ok());
        if let Some(kept) = kept.filter(|kept| is_it(kept)) {
            return Ok(kept);
        }
        let made = Arc::new(make()?);
        *last() = Some(made.clone());
        Ok(made)
    }
}
