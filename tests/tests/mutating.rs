//! The chain of mutators, and the matching that has to look something up.

mod chain;
mod conditions;
mod namespaces;
mod versions;
