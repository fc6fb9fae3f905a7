//! Checks of the `events` section.

use super::{Checker, rule};
use crate::Events;

pub(super) fn check(events: &Events, mut at: Checker<'_>) {
    at.each("probe.rules", &events.probe.rules, rule::check);
    if let Some(url) = &events.flux.notification_url {
        at.at("flux.notificationUrl").url(url);
    }
}
