//! The error that each step from arguments to a request gives when it refuses them.

use crate::shorten::shorten;

/// Arguments that cannot become a request. The text is written for the model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentError(String);

impl ArgumentError {
    pub(crate) fn general(problem: String) -> Self {
        Self(problem)
    }

    pub(crate) fn new(argument: &str, problem: &str) -> Self {
        Self(format!("argument {:?}: {}", shorten(argument, 200), shorten(problem, 1000)))
    }
}
