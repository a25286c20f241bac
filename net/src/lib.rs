//! Outbound HTTP, the same for backends, identity providers and document downloads: which
//! addresses may be reached and through which proxy, whom to trust, and how much to read.

mod address;
mod body;
mod client;
mod egress;
mod failure;
mod proxy;
mod resolver;

pub use address::{AddressPolicy, Reach, Refused};
pub use body::{ReadError, read_limited, read_within};
pub use client::{InvalidCertificates, Outbound};
pub use egress::{Egress, LastingClient};
pub use failure::describe;
pub use proxy::InvalidProxy;
