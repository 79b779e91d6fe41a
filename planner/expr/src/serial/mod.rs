//! Expressions, values and types as data for serde.
//!
//! No serialized form contains itself: a tree is a list of its nodes, parents first, each with the
//! number of its children. So reading one never recurses, whatever the bytes say, and a tree that is
//! too deep to walk or to drop is refused before it exists. A format's own limit on nesting is never
//! met either.
//!
//! Floats and wide integers are text, which every format keeps exactly. An unknown field is an error,
//! since a plan would mean something else without it.

mod data_type;
mod function;
mod scalar;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::expr::{Expr, LiteralSet, Op};
use crate::function::{AggregateFunction, Function};
use crate::{Error, ErrorKind, Result, Scalar, limits};

/// What is serialized in another form. A field of such a type takes `#[serde(with = "serial")]`.
pub trait Portable: Sized {
    /// What serde sees.
    type Form: Serialize + DeserializeOwned;

    /// The form, if there is one for this value.
    fn to_form(&self) -> Result<Self::Form>;

    /// The value, if the form is sound.
    fn from_form(form: Self::Form) -> Result<Self>;
}

/// Writes a value's form.
pub fn serialize<S: Serializer>(value: &impl Portable, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_form().map_err(serde::ser::Error::custom)?.serialize(serializer)
}

/// Reads a value from its form.
pub fn deserialize<'de, T: Portable, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::from_form(T::Form::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

macro_rules! through_forms {
    ($($portable:ty),*) => {$(
        impl Serialize for $portable {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $portable {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize(deserializer)
            }
        }
    )*};
}

through_forms!(AggregateFunction, Expr, Function, LiteralSet, Scalar);

/// A tree's nodes, parents first.
pub fn flatten<'a, T, I>(root: &'a T, children: impl Fn(&'a T) -> I) -> impl Iterator<Item = &'a T>
where
    I: IntoIterator<Item = &'a T, IntoIter: DoubleEndedIterator>,
{
    let mut pending = vec![root];
    std::iter::from_fn(move || {
        pending.pop().inspect(|node| pending.extend(children(node).into_iter().rev()))
    })
}

/// The opposite of [`flatten`], for nodes that each say how many `children` they have.
pub fn assemble<N, T>(
    nodes: Vec<N>,
    check_depth: impl Fn(usize) -> Result<()>,
    children: impl Fn(&N) -> usize,
    build: impl Fn(N, Vec<T>) -> Result<T>,
) -> Result<T> {
    let no_tree = || damaged("the nodes are not one tree");
    let mut trees: Vec<(T, usize)> = Vec::new();
    for node in nodes.into_iter().rev() {
        let first = trees.len().checked_sub(children(&node)).ok_or_else(no_tree)?;
        let depth = 1 + trees[first..].iter().map(|(_, depth)| *depth).max().unwrap_or(0);
        check_depth(depth)?;
        let tree = build(node, trees.drain(first..).rev().map(|(tree, _)| tree).collect())?;
        trees.push((tree, depth));
    }
    trees.pop().filter(|_| trees.is_empty()).map(|(tree, _)| tree).ok_or_else(no_tree)
}

fn damaged(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidPlan, format!("invalid plan: {fault}"))
}

impl<T: Portable> Portable for Vec<T> {
    type Form = Vec<T::Form>;

    fn to_form(&self) -> Result<Self::Form> {
        self.iter().map(T::to_form).collect()
    }

    fn from_form(form: Self::Form) -> Result<Self> {
        form.into_iter().map(T::from_form).collect()
    }
}

/// The shortest digits that read back as the same float, or a NaN's bits.
impl Portable for f64 {
    type Form = String;

    fn to_form(&self) -> Result<String> {
        Ok(if self.is_nan() { format!("NaN:{:x}", self.to_bits()) } else { format!("{self:?}") })
    }

    fn from_form(text: String) -> Result<Self> {
        let float = match text.strip_prefix("NaN:") {
            Some(bits) => u64::from_str_radix(bits, 16).ok().map(Self::from_bits),
            None => text.parse().ok(),
        };
        float.ok_or_else(|| damaged("a float is no number"))
    }
}

/// One node of an [`Expr`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExprNode {
    op: Op,
    args: usize,
    #[serde(with = "crate::serial")]
    data_type: arrow_schema::DataType,
}

impl Portable for Expr {
    type Form = Vec<ExprNode>;

    fn to_form(&self) -> Result<Self::Form> {
        let node = |Self { op, args, data_type }: &Self| ExprNode {
            op: op.clone(),
            args: args.len(),
            data_type: data_type.clone(),
        };
        Ok(flatten(self, |expr| &expr.args).map(node).collect())
    }

    fn from_form(nodes: Self::Form) -> Result<Self> {
        let build = |node: ExprNode, args| Ok(Self::from_parts(node.op, args, node.data_type));
        assemble(nodes, |depth| limits::NESTING.check_planned(depth), |node| node.args, build)
    }
}

impl Portable for LiteralSet {
    type Form = Vec<Scalar>;

    fn to_form(&self) -> Result<Self::Form> {
        Ok(self.literals().to_vec())
    }

    fn from_form(literals: Self::Form) -> Result<Self> {
        Self::new(&literals).ok_or_else(|| damaged("a set cannot hold its literals"))
    }
}
