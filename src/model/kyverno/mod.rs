//! The types of `kyverno.io`: ClusterPolicy, Policy, CleanupPolicy, PolicyException, and the install's ConfigMap.

mod action;
mod api_call;
mod autogen;
mod conditions;
mod exception;
mod install;
mod kind_selector;
mod matching;
mod policy;
mod rule;

pub use action::{Action, Enforcement, Override};
pub use api_call::Lookup;
pub use autogen::{AUTOGEN_ANNOTATION, Autogen, AutogenBlocker, RuleCopy, copy_names};
pub use conditions::{Condition, Conditions, Operator};
pub use exception::{Exception, ExceptionEntry};
pub use install::{DEFAULT_SKIPPED_NAMESPACES, Install};
pub use kind_selector::KindSelector;
pub use matching::{Filter, Form, Match, Side};
pub use policy::{CleanupPolicy, Policy};
pub use rule::{
    BUILT_IN_VARIABLES, Body, Check, ContextEntry, Foreach, Mutate, Patch, PodSecurity, Rule, Source, Validate,
    VerifyImage, is_chosen,
};
