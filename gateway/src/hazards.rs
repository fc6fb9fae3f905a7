//! What is valid in a configuration, yet likely to hurt.

use admission_gateway_config::{Config, Fault};

pub(crate) fn of(_: &Config) -> Vec<Fault> {
    Vec::new()
}
