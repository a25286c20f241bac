//! A profile with everything that it refers to, read from manifests or converted from JSON.

mod documents;
mod fields;
mod files;
mod guards;
mod json;
mod manifests;
mod mounts;
mod settings;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use serde_json::json;
use toolquay_compiler::{Catalog, CompileError, Document, Source, Warning, compile, did_you_mean};
use toolquay_crds::{API_VERSION, BackendAuthSpec, HttpUrl, InvalidField, McpProfileSpec, NameRef};

pub(crate) use self::documents::read_document;
pub(crate) use self::files::files_changed;
pub(crate) use self::guards::Guards;
pub(crate) use self::mounts::Mounts;
pub(crate) use self::settings::OAuthArgs;
use crate::cli::ProfileArgs;

/// One profile, checked as far as it can be without its documents and Secrets.
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) spec: McpProfileSpec,
    /// The `BackendAuth`s, by name.
    pub(crate) credentials: BTreeMap<String, BackendAuthSpec>,
    pub(crate) mounts: Arc<Mounts>,
    /// What is doubtful but does not stop it, each with its file and place.
    pub(crate) warnings: Vec<String>,
    /// The file that it came from.
    file: PathBuf,
    /// For a converted profile: how its own file spells each place, the most specific first.
    places: Vec<(String, String)>,
}

impl Profile {
    /// Reads the profile that the settings name.
    pub(crate) fn load(args: &ProfileArgs) -> anyhow::Result<Self> {
        let mut profile = match (&args.profile_base_path, &args.profile_id) {
            _ if !args.files.is_empty() => manifests::profile(files::read(args)?, args)?,
            (Some(directory), Some(id)) => json::read(directory, id, args)?,
            (None, None) => bail!(
                "no profile: give manifests with -f PATH, or a JSON profile with --profile-base-path \
                 and --profile-id. `toolquay demo` needs neither"
            ),
            _ => bail!("a JSON profile needs both --profile-base-path and --profile-id"),
        };
        profile.apply_settings(args)?;
        profile.check()?;
        Ok(profile)
    }

    /// Reads a profile that needs no other file.
    pub(crate) fn from_manifests(name: &str, text: impl Into<Bytes>) -> anyhow::Result<Self> {
        let profile =
            manifests::profile(vec![(name.into(), text.into())], &ProfileArgs::default())?;
        profile.check().map(|()| profile)
    }

    /// Converts a JSON profile that no setting changes.
    pub(crate) fn from_json(id: &str, text: Bytes) -> anyhow::Result<Self> {
        let profile = json::profile(text, id.into(), id, &ProfileArgs::default())?;
        profile.check().map(|()| profile)
    }

    /// A profile with every operation of one document, which is given apart.
    pub(crate) fn of_document(endpoint: &HttpUrl) -> anyhow::Result<Self> {
        let backend = json!({"name": "api", "endpoint": endpoint, "openapi": {"inline": ""}, "include": [{}]});
        let spec = json!({"backends": [backend], "catalog": {"tokenBudget": u32::MAX}});
        let manifest = json!({"apiVersion": API_VERSION, "kind": "McpProfile", "metadata": {"name": "api"}, "spec": spec});
        Self::from_manifests("the document", manifest.to_string())
    }

    fn check(&self) -> anyhow::Result<()> {
        self.spec.validate().map_err(|field| anyhow!(self.locate(&field)))?;
        for (index, backend) in self.spec.backends.iter().enumerate() {
            for reference in backend.auth_refs() {
                let place = || self.locate_backend(index, "authRef");
                let credential = self.credential(reference).with_context(place)?;
                let permitted = credential
                    .permit(&self.name, backend)
                    .and_then(|()| credential.suits(self.spec.auth.as_ref()));
                permitted.map_err(|refusal| {
                    anyhow!("{}: BackendAuth {} {refusal}", place(), reference.name)
                })?;
            }
        }
        Ok(())
    }

    pub(crate) fn credential(
        &self,
        NameRef { name }: &NameRef,
    ) -> anyhow::Result<&BackendAuthSpec> {
        let missing = || {
            anyhow!(
                "no manifest holds the BackendAuth {name}{}",
                did_you_mean(name, self.credentials.keys())
            )
        };
        self.credentials.get(name).ok_or_else(missing)
    }

    /// What compiling needs beside the profile, given one document for each backend.
    pub(crate) fn sources<'a>(&'a self, documents: &'a [Document]) -> Vec<Source<'a>> {
        let source = |(backend, document): (&'a toolquay_crds::Backend, _)| Source {
            document,
            credentials: backend
                .auth_refs()
                .filter_map(|reference| self.credential(reference).ok())
                .collect(),
        };
        self.spec.backends.iter().zip(documents).map(source).collect()
    }

    /// Compiles the tools, and adds what is doubtful about them to the warnings.
    pub(crate) fn compile(&mut self, documents: &[Document]) -> anyhow::Result<Catalog> {
        let catalog =
            compile(&self.spec, &self.sources(documents)).map_err(|error| match error {
                CompileError::Selection(warning)
                | CompileError::Pin(warning)
                | CompileError::Output(warning) => {
                    anyhow!(self.locate_warning(&warning))
                }
                CompileError::NoTools { unmatched, skipped } if !unmatched.is_empty() => {
                    let unmatched = unmatched.iter().map(|warning| self.locate_warning(warning));
                    let skipped = skipped.iter().take(5).map(ToString::to_string);
                    let causes: Vec<String> = unmatched.chain(skipped).collect();
                    anyhow!("the profile has no tools: {}", causes.join("; "))
                }
                error => anyhow!("{}: {error}", self.file.display()),
            })?;
        let warnings: Vec<String> =
            catalog.warnings().iter().map(|warning| self.locate_warning(warning)).collect();
        self.warnings.extend(warnings);
        let of_rules: Vec<String> =
            catalog.rules().warnings.iter().map(|it| self.locate(it)).collect();
        self.warnings.extend(of_rules);
        if let Some(excess) = catalog.over_budget(self.spec.catalog.token_budget()) {
            self.warnings.push(format!("{}: {excess}", self.file.display()));
        }
        Ok(catalog)
    }

    fn locate_warning(&self, Warning { index, field, .. }: &Warning) -> String {
        format!("{}: {}", self.locate_backend(*index, &field.place), field.problem)
    }

    /// The file, and the place of a backend's field in it.
    pub(crate) fn locate_backend(&self, index: usize, field: &str) -> String {
        self.locate_place(&format!("spec.backends[{index}].{field}"))
    }

    fn locate(&self, field: &InvalidField) -> String {
        format!("{}: {}", self.locate_place(&field.place), field.problem)
    }

    fn locate_place(&self, place: &str) -> String {
        let own = self
            .places
            .iter()
            .find_map(|(ours, theirs)| Some(format!("{theirs}{}", place.strip_prefix(ours)?)));
        format!("{}: {}", self.file.display(), own.as_deref().unwrap_or(place))
    }
}
