//! Identifies the tools of a backend, so that a profile can name those that were reviewed.

use sha2::{Digest, Sha256};
use toolquay_crds::McpProfileSpec;

use super::Catalog;
use crate::hex::hex;
use crate::tool::Tool;

/// A backend whose tools are not those of its `openapi.digest`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "backend {backend}: its tools are not those that openapi.digest stands for; \
     once they are reviewed, set it to {digest}"
)]
pub struct Unreviewed {
    /// The index of the backend in the profile.
    pub index: usize,
    /// The name of the backend.
    pub backend: String,
    /// The digest of the tools that it has.
    pub digest: String,
}

impl Catalog {
    /// Identifies the tools of one backend, whatever the order and format of its document.
    pub fn digest(&self, backend: usize) -> String {
        let mut tools: Vec<&Tool> =
            self.tools.iter().filter(|it| it.backend() == backend).collect();
        tools.sort_by_key(|tool| tool.name());
        let behaviours = tools.iter().map(|tool| tool.behaviour().to_string());
        format!("sha256:{}", hex(&behaviours.fold(Sha256::new(), Sha256::chain_update).finalize()))
    }

    /// The first backend whose tools are not the reviewed ones.
    pub fn unreviewed(&self, spec: &McpProfileSpec) -> Option<Unreviewed> {
        spec.backends.iter().enumerate().find_map(|(index, backend)| {
            let (reviewed, digest) = (backend.openapi.digest.as_ref()?, self.digest(index));
            (*reviewed != digest).then(|| Unreviewed {
                index,
                backend: backend.name.clone(),
                digest,
            })
        })
    }
}
