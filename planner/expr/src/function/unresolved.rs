//! The stand-in for a host's function, in a plan that has come from another process.

use std::sync::Arc;

use arrow_array::ArrayRef;

use super::{Argument, Operand, ScalarFunction, Signature};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Unresolved {
    pub name: Arc<str>,
    pub is_deterministic: bool,
}

/// The error for asking anything more of a function than its name.
pub(super) fn only_a_name(name: &str) -> Error {
    Error::bind(format!("the plan has only the name of \"{name}\" until a session runs it"))
}

impl ScalarFunction for Unresolved {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self, _: &[Argument]) -> Result<Signature> {
        Err(only_a_name(&self.name))
    }

    fn is_deterministic(&self) -> bool {
        self.is_deterministic
    }

    fn call(&self, _: &[Operand], _: usize) -> Result<ArrayRef> {
        Err(only_a_name(&self.name))
    }
}
