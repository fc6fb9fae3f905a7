//! Which writes the Events probe repeats, and which reviews are those repeats coming back.

use admission_gateway_backends::Review;
use admission_gateway_config::{Events, MatchPolicy, Operation};

use super::rule::{self, RuleFit};

/// An exact match means that the API server converted nothing: the object is as the deployer sent it.
pub(crate) fn is_probed(settings: &Events, review: &Review) -> bool {
    fit(settings, review) == RuleFit::Matches
}

/// Whether this is a dry run by the gateway itself, of a write that a probe rule names.
/// It may arrive converted to another version, through another entry than the probe's.
pub(crate) fn is_probe(settings: &Events, own_username: Option<&String>, review: &Review) -> bool {
    review.dry_run
        && own_username == Some(&review.user.username)
        && fit(settings, review) != RuleFit::Misses
}

fn fit(settings: &Events, review: &Review) -> RuleFit {
    match review.operation {
        Operation::Create | Operation::Update => {
            rule::fit(settings.probe_rules(), MatchPolicy::Exact, review)
        }
        _ => RuleFit::Misses,
    }
}
