//! Tells new findings from old ones.
