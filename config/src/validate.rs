//! What the types alone can't rule out.

mod backend;
mod events;
mod names;
mod registration;
mod route;
mod rule;
mod view;

use std::collections::HashSet;
use std::fmt::Display;

pub(crate) use self::names::is_dns_label;
use crate::{Config, Fault, Rule, Server};

pub(crate) fn faults(config: &Config) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut root = Checker {
        place: String::new(),
        faults: &mut faults,
    };
    server(&config.server, root.at("server"));
    let backend_names = config.backends.iter().map(|backend| backend.name.as_str());
    let known = unique_names(backend_names, root.at("backends"));
    root.each("backends", &config.backends, backend::check);
    let route_names = config.routes.iter().map(|route| route.name.as_str());
    unique_names(route_names, root.at("routes"));
    root.each("routes", &config.routes, |item, at| {
        route::check(item, &known, at);
    });
    view::check_against_routes(config, root.at("backends"));
    events::check(&config.events, root.at("events"));
    registration::check(config, root.at("registration"));
    root.at("decisionLog.maxBytes").require(
        config.decision_log.max_bytes.0 >= 1024,
        "must be at least 1Ki",
    );
    faults
}

/// Why a configuration would refuse this rule. Places are relative to the rule.
pub fn rule_faults(rule: &Rule) -> Vec<Fault> {
    let mut faults = Vec::new();
    let at = Checker {
        place: String::new(),
        faults: &mut faults,
    };
    rule::check(rule, at);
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

fn unique_names<'a>(names: impl Iterator<Item = &'a str>, mut at: Checker<'_>) -> HashSet<&'a str> {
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
    seen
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

    fn each<T>(&mut self, key: &str, items: &[T], mut check: impl FnMut(&T, Checker<'_>)) {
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
