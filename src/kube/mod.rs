//! What Kubernetes knows: kinds and plurals, field schemas, well-known namespaces and name syntax.

mod defaults;
mod duration;
mod image;
mod immutable;
mod kinds;
pub mod names;
mod openapi;
pub mod pod_security;
mod quantity;
mod schema;

pub use defaults::as_admitted;
pub use duration::Duration;
pub use image::Image;
pub use immutable::kinds_that_fix;
pub use kinds::{ApiVersion, Kind, Operation, POD_CONTROLLERS, Subresource, WORKLOAD_KINDS, pod_template_path};
pub use openapi::TableWriter;
pub use quantity::Quantity;
pub use schema::{Field, Schema, Table, Type};
