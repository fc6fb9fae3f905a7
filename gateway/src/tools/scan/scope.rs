//! What a scan looks at, and whom it asks.

use std::collections::BTreeSet;

use admission_gateway_config::{
    Action, Backend, Cel, Config, MatchCondition, Operation, Ownership, Route,
};
use anyhow::{anyhow, ensure};
use serde::Serialize;

use crate::engine::routing::Router;
use crate::engine::routing::rule::lists_operation;
use crate::engine::snapshot::Checked;

pub(crate) struct Scope {
    /// Empty for the whole cluster.
    pub(super) namespaces: BTreeSet<String>,
    /// Empty for all.
    backends: BTreeSet<String>,
    pub(super) reads_secrets: bool,
    exempt_namespaces: Vec<String>,
    pub(super) left_out: Vec<NotScannable>,
}

/// A route or a backend about which a scan can't say all, or anything.
#[derive(Clone, Serialize)]
pub(crate) struct NotScannable {
    #[serde(flatten)]
    pub(crate) part: Part,
    pub(crate) reason: &'static str,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Part {
    Route(String),
    Backend(String),
}

impl Scope {
    /// Takes out of the configuration what is not to be asked. The engine routes by what is left.
    pub(crate) fn narrow(
        checked: &mut Checked,
        namespaces: &[String],
        backends: &[String],
        reads_secrets: bool,
    ) -> anyhow::Result<Self> {
        let config = &mut checked.config;
        let mut scope = Self {
            namespaces: namespaces.iter().cloned().collect(),
            backends: BTreeSet::new(),
            reads_secrets,
            exempt_namespaces: config.registration.exempt_namespaces(),
            left_out: Vec::new(),
        };
        let all = config.backends.iter();
        for backend in all.filter(|backend| backends.contains(&backend.name)) {
            let reason = obstacle(backend).or(backend.mutating.then_some("it is a mutator"));
            let (name, why) = (&backend.name, reason.unwrap_or_default());
            ensure!(reason.is_none(), "{name} is not scannable: {why}");
            let primary = backend.shadow_of.as_ref().unwrap_or(name);
            scope.backends.insert(primary.clone());
        }
        scope.narrow_routes(config);
        let routed = config.routes.iter().flat_map(|route| &route.backends);
        let routed: BTreeSet<_> = routed.collect();
        for backend in &mut config.backends {
            let primary = backend.shadow_of.as_ref().unwrap_or(&backend.name);
            if !routed.contains(primary) || !backend.scan {
                // It keeps its position, for the sake of errors, but its files need not exist here.
                *backend = Backend {
                    name: backend.name.clone(),
                    ownership: Some(Ownership::default()),
                    ..Backend::default()
                };
            }
        }
        let router = Router::compile(config);
        checked.router = router.map_err(|faults| anyhow!(checked.source.locate(faults)))?;
        Ok(scope)
    }

    fn narrow_routes(&mut self, config: &mut Config) {
        let (mut validators, mut mutators) = (BTreeSet::new(), BTreeSet::new());
        for backend in &config.backends {
            let is_wanted = self.includes_backend(&backend.name) && !backend.mutating;
            match obstacle(backend) {
                None if backend.mutating => _ = mutators.insert(&backend.name),
                None if is_wanted => _ = validators.insert(&backend.name),
                Some(reason) if is_wanted => self.left_out.push(NotScannable {
                    part: Part::Backend(backend.name.clone()),
                    reason,
                }),
                _ => {}
            }
        }
        for route in &mut config.routes {
            let has_validators = route.backends.iter().any(|name| validators.contains(name));
            let reason = route_obstacle(route).filter(|_| has_validators);
            self.left_out.extend(reason.map(|reason| NotScannable {
                part: Part::Route(route.name.clone()),
                reason,
            }));
            // Mutators have had their say about stored objects, and are asked only about predicted Pods.
            let shapes_pods = route.action == Action::Deny && route.takes_pods();
            route.backends.retain(|name| {
                validators.contains(name) && reason.is_none()
                    || mutators.contains(name) && shapes_pods
            });
        }
        config.routes.retain(|route| !route.backends.is_empty());
    }

    pub(super) fn includes_backend(&self, name: &str) -> bool {
        self.backends.is_empty() || self.backends.contains(name)
    }

    /// The empty name stands for objects without a namespace.
    pub(super) fn includes_namespace(&self, name: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.contains(name)
    }

    /// The namespaces to list one by one, or just the empty name for all at once.
    pub(super) fn places(&self) -> impl Iterator<Item = &str> {
        let named = self.namespaces.iter().map(String::as_str);
        named.chain(self.namespaces.is_empty().then_some(""))
    }

    /// What the gateway is never sent breaks no policy, unless it is asked for by name.
    pub(super) fn exempts(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() && self.exempt_namespaces.iter().any(|name| name == namespace)
    }
}

fn obstacle(backend: &Backend) -> Option<&'static str> {
    if !backend.scan {
        Some("it has `scan: false`")
    } else if !backend.api_server_conditions.is_empty() {
        Some("only the API server can evaluate its apiServerConditions")
    } else if backend
        .cel
        .iter()
        .flat_map(|cel| &cel.match_conditions)
        .any(reads_user)
    {
        Some("its conditions read the user")
    } else if backend.cel.as_ref().is_some_and(judges_user) {
        Some("its expressions read the user")
    } else {
        (backend.ownership.as_ref()).map(|_| "it judges changes of owner")
    }
}

fn reads_user(condition: &MatchCondition) -> bool {
    condition.expression.contains("userInfo")
}

fn judges_user(cel: &Cel) -> bool {
    let variables = cel.variables.iter().map(|one| &one.expression);
    let mut all = cel
        .validations
        .iter()
        .map(|one| &one.expression)
        .chain(variables);
    all.any(|expression| expression.contains("userInfo"))
}

fn route_obstacle(route: &Route) -> Option<&'static str> {
    let (rules, conditions) = (&route.matcher.rules, &route.matcher.match_conditions);
    if !rules.iter().any(|r| lists_operation(r, Operation::Create)) {
        Some("it takes no CREATE")
    } else if conditions.iter().any(reads_user) {
        Some("its conditions read the user")
    } else {
        None
    }
}
