pub mod kube;
pub mod lang;
pub mod scope;
pub mod source;
pub mod yaml;
