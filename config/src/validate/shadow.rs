//! Checks of `shadowOf`.

use std::sync::Arc;

use super::{Checker, route};
use crate::{Config, Team};

pub(super) fn check(config: &Config, known: &route::Backends<'_>, root: &mut Checker<'_>) {
    let by_name = &known.by_name;
    root.each("include", &config.include, |include, mut at| {
        if let Some(name) = &include.shadow_of {
            known.check(name, None, at.at("shadowOf"));
        }
    });
    root.each("backends", &config.backends, |shadow, mut at| {
        if let Some(matcher) = &shadow.matcher {
            at.at("match").require(
                shadow.shadow_of.is_some() && shadow.team.is_none(),
                "is for the admin's shadows; any other backend is matched by its routes",
            );
            route::clauses(matcher, at.at("match"));
        }
        let Some(name) = &shadow.shadow_of else {
            return;
        };
        if !shadow.is_from_manifest {
            known.check(name, shadow.team.as_deref(), at.at("shadowOf"));
        }
        if let Some(primary) = by_name.get(&**name) {
            let mut at = at.at("shadowOf");
            at.require(
                primary.shadow_of.is_none(),
                format!("{name} is a shadow itself"),
            );
            at.require(
                primary.mutating == shadow.mutating,
                format!("needs `mutating: {}`, as {name} has", primary.mutating),
            );
        }
    });
    let no_shadows = |names: &[String], team: Option<&Arc<Team>>, mut at: Checker<'_>| {
        at.each("backends", names, |name, mut at| {
            let is_shadow = by_name
                .get(&**name)
                .is_some_and(|b| b.shadow_of.is_some() && b.team.as_ref() == team);
            at.require(
                !is_shadow,
                format!(
                    "{name} is a shadow, which gets only its primary's calls; remove its `shadowOf`"
                ),
            );
        });
    };
    root.each("routes", &config.routes, |route, at| {
        no_shadows(&route.backends, route.team.as_ref(), at)
    });
    root.each("exceptions", &config.exceptions, |one, at| {
        no_shadows(&one.backends, None, at)
    });
}
