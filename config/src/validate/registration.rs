//! Checks of the `registration` section.

use super::{Checker, names};
use crate::{Config, HazardName, Span};

const NOT_A_NAME: &str = "must be lower-case letters and digits, with `.` or `-` between them";

pub(super) fn check(config: &Config, mut at: Checker<'_>) {
    let registration = &config.registration;
    let targets =
        usize::from(registration.service.is_some()) + usize::from(registration.url.is_some());
    at.require(targets < 2, "takes `service` or `url`, not both");
    at.at("manage").require(
        !registration.manage || targets > 0,
        "needs `service` or `url`",
    );
    if let Some(text) = &registration.url {
        let mut at = at.at("url");
        if let Some(url) = at.url(text) {
            at.require(
                url.scheme() == "https" && url.query().is_none(),
                "the API server calls only https URLs without a query",
            );
        }
    }
    at.at("name")
        .require(names::is_dns_name(&registration.name), NOT_A_NAME);
    let certificate = &registration.certificate;
    let (secret_name, lifetime) = (certificate.secret_name.as_deref(), certificate.lifetime);
    at.at("certificate.secretName")
        .require(secret_name.is_none_or(names::is_dns_name), NOT_A_NAME);
    at.at("certificate.lifetime")
        .require(lifetime >= Span::seconds(10), "must be at least 10s");
    at.at("certificate.caLifetime").require(
        certificate.ca_lifetime >= lifetime,
        format!("must be at least `lifetime`, which is {lifetime}"),
    );
    let exempt = &registration.exempt;
    let accepts_lockout = config
        .accepted_hazards
        .iter()
        .any(|one| one.name == HazardName::Lockout && one.route.is_none() && one.backend.is_none());
    at.faults
        .extend(exempt.forgotten_defaults().filter(|_| !accepts_lockout));
    at.each("exempt.namespaces", &exempt.namespaces, |name, mut at| {
        at.require(
            names::is_dns_label(name),
            format!("{name:?} can't be the name of a namespace"),
        );
    });
    at.each("exempt.resources", &exempt.resources, |name, mut at| {
        at.require(
            names::is_dns_name(name),
            format!("{name:?} is not a resource such as leases.coordination.k8s.io"),
        );
    });
}
