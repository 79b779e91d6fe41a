//! Functions travel by name. A host's comes back unresolved, for the database that runs it to look up.

use serde::{Deserialize, Serialize};

use super::Portable;
use crate::function::{AggregateFunction, Function};
use crate::{Error, Result};

/// A host's function may have a built-in one's name, so the form says which is meant.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum FunctionName {
    Builtin(String),
    Host { name: String, is_deterministic: bool },
}

impl Portable for Function {
    type Form = FunctionName;

    fn to_form(&self) -> Result<FunctionName> {
        let (name, is_deterministic) = (self.name().to_owned(), self.is_deterministic());
        Ok(match self.is_builtin() {
            true => FunctionName::Builtin(name),
            false => FunctionName::Host { name, is_deterministic },
        })
    }

    fn from_form(form: FunctionName) -> Result<Self> {
        match form {
            FunctionName::Builtin(name) => Self::builtin(&name)
                .or_else(|| Self::operator(&name))
                .ok_or_else(|| Error::unknown_function(&name, [])),
            FunctionName::Host { name, is_deterministic } => {
                Ok(Self::unresolved(&name, is_deterministic))
            }
        }
    }
}

impl Portable for AggregateFunction {
    type Form = String;

    fn to_form(&self) -> Result<String> {
        Ok(self.name().to_owned())
    }

    fn from_form(name: String) -> Result<Self> {
        let unlisted = Some(Self::WrappingSum).filter(|function| function.name() == name);
        Ok(Self::core(&name).or(unlisted).unwrap_or_else(|| Self::Unresolved(name.into())))
    }
}
