//! What the types alone can't rule out.

mod backend;
mod events;
mod exception;
mod include;
mod names;
mod pruning;
mod registration;
mod route;
mod rule;
mod shadow;
mod team;
mod view;
mod workloads;

use std::collections::HashSet;
use std::fmt::Display;

pub(crate) use self::include::is_sound;
pub use self::names::{LONGEST_NAME, is_dns_label, is_dns_name};
use self::route::Backends;
use crate::{AcceptedHazard, Config, Connection, Fault, LabelSelector, Server};

/// If the configuration `is_partial`, the admin's files may name backends that are not in it.
pub(crate) fn faults(config: &Config, is_partial: bool) -> Vec<Fault> {
    faults_of(|mut root| {
        server(&config.server, root.at("server"));
        include::check_all(&config.include, &mut root);
        let backend_names = config.backends.iter().map(|backend| backend.name.as_str());
        unique_names(backend_names, root.at("backends"));
        let known = Backends {
            by_name: config
                .backends
                .iter()
                .map(|one| (&*one.name, one))
                .collect(),
            includes: &config.include,
            is_partial,
        };
        root.each("backends", &config.backends, backend::check);
        let route_names = config.routes.iter().map(|route| route.name.as_str());
        unique_names(route_names, root.at("routes"));
        root.each("routes", &config.routes, |item, at| {
            route::check(item, &known, at);
        });
        let exception_names = config.exceptions.iter().map(|one| one.name.as_str());
        unique_names(exception_names, root.at("exceptions"));
        root.each("exceptions", &config.exceptions, |item, at| {
            exception::check(item, &known, at)
        });
        team::check(config, &mut root);
        workloads::check(config, &mut root);
        shadow::check(config, &known, &mut root);
        view::check_against_routes(config, root.at("backends"));
        events::check(&config.events, root.at("events"));
        registration::check(config, root.at("registration"));
        root.at("decisionLog.maxBytes").require(
            config.decision_log.max_bytes.0 >= 1024,
            "must be at least 1Ki",
        );
        root.each("acceptedHazards", &config.accepted_hazards, accepted_hazard);
    })
}

/// The first thing that is wrong with a selector. Its place is relative to that.
pub(crate) fn selector_fault(selector: &LabelSelector) -> Option<Fault> {
    faults_of(|at| route::selector(selector, at))
        .into_iter()
        .next()
}

fn faults_of(check: impl FnOnce(Checker<'_>)) -> Vec<Fault> {
    let mut faults = Vec::new();
    check(Checker {
        place: String::new(),
        faults: &mut faults,
    });
    faults
}

fn server(server: &Server, mut at: Checker<'_>) {
    at.at("tls").require(
        server.tls.cert_file.is_some() == server.tls.key_file.is_some(),
        "`certFile` and `keyFile` go together",
    );
    let limits = &server.limits;
    at.at("limits.maxReviewBytes")
        .require(limits.max_review_bytes.0 >= 1024, "must be at least 1Ki");
    at.at("limits.maxBytesInFlight").require(
        limits.max_bytes_in_flight.0 / 2 >= limits.max_review_bytes.0,
        "must be at least twice `maxReviewBytes`",
    );
    for (key, positive) in [
        ("limits.maxConnections", limits.max_connections > 0),
        ("limits.readTimeout", !limits.read_timeout.0.is_zero()),
        ("maxConnectionAge", !server.max_connection_age.0.is_zero()),
    ] {
        at.at(key).require(positive, "must be more than zero");
    }
}

fn accepted_hazard(accepted: &AcceptedHazard, mut at: Checker<'_>) {
    at.require(
        accepted.route.is_none() || accepted.backend.is_none(),
        "takes `route` or `backend`, not both",
    );
    at.at("reason").require(
        !accepted.reason.trim().is_empty(),
        "say why the hazard is acceptable",
    );
}

fn unique_names<'a>(names: impl Iterator<Item = &'a str>, mut at: Checker<'_>) {
    let mut seen = HashSet::new();
    for (index, name) in names.enumerate() {
        let mut item = at.item(index);
        let mut at = item.at("name");
        if name.is_empty() {
            at.fault("a name is required");
        } else if !names::is_name(name, 253) {
            at.fault(format!(
                "{name:?} may hold only letters and digits, with `.`, `_` or `-` between them"
            ));
        } else if seen.contains(name) {
            at.fault(format!("{name:?} is already taken"));
        }
        seen.insert(name);
    }
}

/// Collects the faults of one place in the file.
struct Checker<'a> {
    place: String,
    faults: &'a mut Vec<Fault>,
}

impl Checker<'_> {
    fn at(&mut self, key: &str) -> Checker<'_> {
        let dot = if self.place.is_empty() { "" } else { "." };
        Checker {
            place: format!("{}{dot}{key}", self.place),
            faults: self.faults,
        }
    }

    fn item(&mut self, index: usize) -> Checker<'_> {
        Checker {
            place: format!("{}[{index}]", self.place),
            faults: self.faults,
        }
    }

    fn each<'i, T>(
        &mut self,
        key: &str,
        items: &'i [T],
        mut check: impl FnMut(&'i T, Checker<'_>),
    ) {
        let mut list = self.at(key);
        for (index, item) in items.iter().enumerate() {
            check(item, list.item(index));
        }
    }

    fn fault(&mut self, message: impl Display) {
        self.faults.push(Fault::new(&self.place, message));
    }

    fn require(&mut self, holds: bool, message: impl Display) {
        if !holds {
            self.fault(message);
        }
    }

    /// Refuses a `name` that an earlier item of the same list has.
    fn new_name<'n>(&mut self, name: &'n str, seen: &mut HashSet<&'n str>) {
        let message = format!("{name:?} is already taken");
        self.at("name").require(seen.insert(name), message);
    }

    /// Checks the list under the key `namespaces`.
    fn namespaces(&mut self, namespaces: &[String]) {
        self.each("namespaces", namespaces, |name, mut at| {
            let message =
                format!("{name:?} can't be the name of a namespace; there are no wildcards");
            at.require(is_dns_label(name), message);
        });
    }

    /// Checks the connection's `url`, and each of its `urls`.
    fn each_url(&mut self, connection: &Connection, check: impl Fn(&str, Checker<'_>)) {
        if let Some(url) = &connection.url {
            check(url, self.at("url"));
        }
        self.each("urls", &connection.urls, |url, at| check(url, at));
    }

    /// Checks the `owner` and the `description` of a backend or a route.
    fn about(&mut self, owner: Option<&str>, description: Option<&str>) {
        let is_line = |text: &str| {
            (1..=100).contains(&text.trim().chars().count()) && !text.contains(char::is_control)
        };
        self.at("owner").require(
            owner.is_none_or(is_line),
            "must be one line of up to 100 characters",
        );
        self.at("description").require(
            description.is_none_or(|text| text.chars().count() <= 1000),
            "must be at most 1,000 characters",
        );
    }

    /// The URL, if it is a plain http or https one. Messages never repeat it: it may hold a password.
    fn url(&mut self, text: &str) -> Option<url::Url> {
        let fault: String = match url::Url::parse(text) {
            _ if !text.contains("://") => "must start with http:// or https://".into(),
            Err(error) => format!("is not a URL: {error}"),
            Ok(url) if !matches!(url.scheme(), "http" | "https") => {
                "must start with http:// or https://".into()
            }
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                "must not hold a user or a password".into()
            }
            Ok(url) if url.fragment().is_some() => "must not have a fragment".into(),
            Ok(url) => return Some(url),
        };
        self.fault(fault);
        None
    }
}
