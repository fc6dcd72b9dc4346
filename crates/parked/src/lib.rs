//! Holds the features of dependencies until the crates that use them exist.
