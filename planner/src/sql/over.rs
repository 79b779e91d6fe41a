//! Reads the window after `OVER`, and the named windows that it may extend.

use hashbrown::HashSet;
use sqlparser::ast::{
    self, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, WindowFrame, WindowSpec, WindowType,
};

use super::desugar::exclusion;
use super::place::Located;
use super::scope::is_named;
use crate::logical::FrameExclusion;
use crate::{Error, Result, limits};

/// The clauses of a window, with those of any window that it names.
#[derive(Clone, Copy, Default)]
pub(super) struct Over<'a> {
    pub(super) partition_by: &'a [ast::Expr],
    pub(super) order_by: &'a [OrderByExpr],
    pub(super) frame: Option<&'a WindowFrame>,
    pub(super) exclude: Option<FrameExclusion>,
}

impl<'a> Over<'a> {
    pub(super) fn new(over: &'a WindowType, named: &[(&ast::Ident, Self)]) -> Result<Self> {
        match over {
            WindowType::NamedWindow(name) => Self::find(name, named),
            WindowType::WindowSpec(spec) => Self::of_spec(spec, named),
        }
    }

    /// The windows of a `WINDOW` clause. Each may name one before it.
    pub(super) fn named(all: &'a [NamedWindowDefinition]) -> Result<Vec<(&'a ast::Ident, Self)>> {
        limits::COLUMNS.check(all.len())?;
        let (mut named, mut seen) = (Vec::new(), HashSet::new());
        for NamedWindowDefinition(name, window) in all {
            if !seen.insert(name.value.to_ascii_lowercase()) {
                return Err(Error::bind(format!("WINDOW defines \"{}\" twice", name.value)))
                    .at(name);
            }
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => Self::find(other, &named),
                NamedWindowExpr::WindowSpec(spec) => Self::of_spec(spec, &named),
            };
            named.push((name, window?));
        }
        Ok(named)
    }

    fn find(name: &ast::Ident, named: &[(&ast::Ident, Self)]) -> Result<Self> {
        let found = named.iter().find(|(own, _)| is_named(&own.value, name));
        let unknown =
            || Error::unknown_name("window", &name.value, named.iter().map(|it| &it.0.value));
        found.map(|(_, window)| *window).ok_or_else(unknown).at(name)
    }

    fn of_spec(spec: &'a WindowSpec, named: &[(&ast::Ident, Self)]) -> Result<Self> {
        let WindowSpec { window_name, partition_by, order_by, window_frame } = spec;
        let (exclude, partition_by) = exclusion::split(partition_by);
        let mut own = Self { partition_by, order_by, frame: window_frame.as_ref(), exclude };
        let Some(name) = window_name else { return Ok(own) };
        let base = Self::find(name, named)?;
        let clashes = [
            (
                base.frame.is_some(),
                "has a frame, so it can only be used as it is, without brackets",
            ),
            (
                !base.partition_by.is_empty() && !partition_by.is_empty(),
                "has a PARTITION BY already, which cannot be overridden",
            ),
            (
                !base.order_by.is_empty() && !order_by.is_empty(),
                "has an ORDER BY already, which cannot be overridden",
            ),
        ];
        if let Some((_, reason)) = clashes.iter().find(|(clashes, _)| *clashes) {
            return Err(Error::bind(format!("window \"{}\" {reason}", name.value))).at(name);
        }
        if partition_by.is_empty() {
            own.partition_by = base.partition_by;
        }
        if order_by.is_empty() {
            own.order_by = base.order_by;
        }
        Ok(own)
    }
}
