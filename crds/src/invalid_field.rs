//! The error that names a field of a resource and says what is wrong with it.

/// A field whose value cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct InvalidField {
    /// The path of the field, such as `spec.backends[0].openapi`.
    pub place: String,
    /// What is wrong, and what to do.
    pub problem: String,
}

/// Fails with `problem` at `place` unless the condition `holds`.
pub(crate) fn ensure(holds: bool, place: impl ToString, problem: &str) -> Result<(), InvalidField> {
    if holds {
        return Ok(());
    }
    Err(InvalidField { place: place.to_string(), problem: problem.to_owned() })
}
