//! What the manual says of a function.

/// A built-in function or aggregate, for a manual or for completion in an editor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The heading that it stands under.
    pub topic: &'static str,
    /// The name, and then the aliases.
    pub names: &'static [&'static str],
    /// The arguments, with optional ones in square brackets.
    pub parameters: &'static str,
    /// What it gives, in Markdown.
    pub summary: &'static str,
}

impl Description {
    /// Describes the function with these names.
    pub const fn new(
        topic: &'static str,
        names: &'static [&'static str],
        parameters: &'static str,
        summary: &'static str,
    ) -> Self {
        Self { topic, names, parameters, summary }
    }
}
