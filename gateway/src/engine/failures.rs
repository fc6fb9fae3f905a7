//! What follows from a failed call: whether it blocks, is repeated, or casts doubt on the backend.

use admission_gateway_backends::{Cause, FailureClass};
use admission_gateway_config::{Action, Backend, FailurePolicy, SideEffects};

/// Whether a failure refuses the request. This is the one place where `failurePolicy` is applied.
///
/// `Ignore` covers only what could also fail with the backend registered directly. A tenant could
/// otherwise pass a policy by overloading the gateway, or with an object that it can't handle.
pub(crate) fn blocks(action: Action, policy: FailurePolicy, cause: Cause) -> bool {
    let gateways_own = matches!(
        cause,
        Cause::Labels | Cause::Overload | Cause::Request | Cause::Version
    );
    action == Action::Deny && (policy == FailurePolicy::Fail || gateways_own)
}

/// Whether a backend that is down refuses the request.
pub(crate) fn fails_closed(action: Action, policy: FailurePolicy) -> bool {
    blocks(action, policy, Cause::Connection)
}

/// Whether an open breaker skips the call. A call that would block is always worth a try.
pub(crate) fn obeys_breaker(action: Action, backend: &Backend) -> bool {
    backend.breaker && !fails_closed(action, backend.failure_policy)
}

/// Whether the backend may be down. Only a canary can tell, since one object can cause most of these.
pub(crate) fn suggests_outage(class: FailureClass) -> bool {
    use FailureClass::{Broken, NotSent, TimedOut};
    matches!(class, NotSent | Broken | TimedOut)
}

/// Whether a canary that fails like this shows an outage. A handler that crashes on it is running.
pub(crate) fn confirms_outage(class: FailureClass) -> bool {
    matches!(class, FailureClass::NotSent | FailureClass::TimedOut)
}

/// Whether a call gets another attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    No,
    /// It costs the backend nothing.
    Always,
    WithinBudget,
}

/// Beyond one attempt at each endpoint, for a connection that was closing as it was taken.
const SPARE_ATTEMPTS: usize = 2;

/// `attempts` counts those made so far. A [`FailureClass::TimedOut`] attempt is one that is slow.
pub(crate) fn retry(
    class: FailureClass,
    backend: &Backend,
    attempts: usize,
    endpoints: usize,
) -> Retry {
    let harmless = backend.retry && backend.side_effects == SideEffects::None;
    let has_untried = attempts < endpoints;
    match class {
        FailureClass::NotSent if attempts < endpoints + SPARE_ATTEMPTS => Retry::Always,
        // An object that crashes one handler must not be taken to every endpoint.
        FailureClass::Broken if harmless && attempts == 1 => Retry::WithinBudget,
        FailureClass::Unavailable | FailureClass::TimedOut if harmless && has_untried => {
            Retry::WithinBudget
        }
        _ => Retry::No,
    }
}
