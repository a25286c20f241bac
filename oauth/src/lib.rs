//! Who is calling, and which token a backend gets on their behalf.
//!
//! [`SignIn`] is the way in. It serves an OAuth authorization server to MCP clients, with an
//! identity provider behind it; it verifies the tokens of other issuers; and it turns the headers
//! of a request into a [`Principal`] or a [`Challenge`]. [`TokenSource`] is the way out.
//!
//! One distinction runs through the crate. A caller is *refused* only when the store or the
//! provider says so. When either cannot be asked, the answer is [`Unavailable`], which becomes a
//! 503, because clients discard their login on a 401.

mod audit;
mod authorization_header;
mod cache;
mod challenge;
mod claims;
mod crypto;
mod error;
mod jwks;
mod jwt;
mod memory;
mod openid_configuration;
mod principal;
mod provider;
mod remote;
mod server;
mod settings;
mod sign_in;
mod token_cache;
mod token_endpoint;
mod token_source;

pub use audit::register_metrics;
pub use challenge::Challenge;
pub use claims::Claims;
use error::Failure;
pub use error::{SetupError, Unavailable};
pub use principal::{Identity, Principal};
pub use settings::{Settings, open_login_file};
pub use sign_in::SignIn;
pub use token_source::{TokenError, TokenSource};
pub use toolquay_crds::Secrets;
pub use toolquay_net::Egress;
