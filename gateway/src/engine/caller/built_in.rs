//! The backends that the gateway evaluates itself. They have no connections, retries or breaker.

use std::sync::Arc;

use admission_gateway_backends::{Failure, Review, Verdict, ownership};
use admission_gateway_config::{Backend, BackendKind, Fault, Ownership};
use tokio::time::Instant;

use super::CelPolicy;
use crate::engine::memory::ReviewMemory;

pub(super) enum BuiltIn {
    Cel(Arc<CelPolicy>),
    Ownership(Ownership),
}

impl BuiltIn {
    /// `None` for a backend that is reached over the network.
    pub(super) fn of(backend: &Backend) -> Result<Option<Self>, Fault> {
        Ok(match backend.kind() {
            Some(BackendKind::Cel(settings)) => {
                let policy = CelPolicy::compile(settings).map_err(|mut all| all.swap_remove(0))?;
                Some(Self::Cel(Arc::new(policy)))
            }
            Some(BackendKind::Ownership(settings)) => Some(Self::Ownership(settings.clone())),
            _ => None,
        })
    }

    pub(super) async fn review(
        &self,
        review: &Review,
        memory: &ReviewMemory,
        deadline: Instant,
    ) -> Result<Verdict, Failure> {
        match self {
            Self::Cel(policy) => policy.review(review, memory, deadline).await,
            Self::Ownership(settings) => ownership::review(settings, review),
        }
    }
}
