use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// The same in every run of one build. It may change with the compiler, so it is never stored.
pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
