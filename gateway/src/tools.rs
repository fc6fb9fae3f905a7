//! The work behind the commands that serve nothing: one module for each command, and
//! `manifests` for their input. Every review that they send is a dry run.

pub(crate) mod api;
pub(crate) mod decisions;
pub(crate) mod hazards;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod inspect;
pub(crate) mod installed;
pub(crate) mod manifests;
pub(crate) mod network_plugins;
pub(crate) mod policies;
pub(crate) mod replay;
pub(crate) mod review;
pub(crate) mod scan;
pub(crate) mod test;
pub(crate) mod test_backend;

use admission_gateway_config::Config;

fn exempts_resource(config: &Config, group: &str, resource: &str) -> bool {
    let mut exempt = config.registration.exempt.group_resources();
    exempt.any(|exempt| exempt == (group, resource))
}

fn exempts_namespace(config: &Config, namespace: &str) -> bool {
    let exempt = config.registration.exempt_namespaces();
    exempt.iter().any(|name| name == namespace)
}

/// A resource as kubectl names it, such as `deployments.apps` or `pods`.
fn qualified(resource: &str, group: &str) -> String {
    format!("{resource}.{group}").trim_end_matches('.').into()
}
