//! Reads git revisions.
