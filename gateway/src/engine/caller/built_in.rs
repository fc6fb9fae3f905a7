//! The backends that the gateway evaluates itself. They have no connections, retries or breaker.

use std::sync::Arc;

use admission_gateway_backends::{Failure, Review, Verdict, json, ownership, pod_security};
use admission_gateway_config::{Backend, BackendKind, Fault, Ownership, PodSecurity};
use tokio::time::Instant;

use super::{CallContext, CelPolicy};
use crate::engine::blocking::off_thread_if_large;

pub(super) enum BuiltIn {
    Cel(Arc<CelPolicy>),
    PodSecurity(PodSecurity),
    Ownership(Ownership),
}

impl BuiltIn {
    /// `None` for a backend that is reached over the network.
    pub(super) fn of(backend: &Backend) -> Result<Option<Self>, Fault> {
        Ok(match backend.kind() {
            Some(BackendKind::Cel(settings)) => {
                let policy =
                    CelPolicy::compile(backend, settings).map_err(|mut all| all.swap_remove(0))?;
                Some(Self::Cel(Arc::new(policy)))
            }
            Some(BackendKind::PodSecurity(settings)) => Some(Self::PodSecurity(*settings)),
            Some(BackendKind::Ownership(settings)) => Some(Self::Ownership(settings.clone())),
            _ => None,
        })
    }

    pub(super) async fn review(
        &self,
        review: &Arc<Review>,
        context: &CallContext,
        deadline: Instant,
    ) -> Result<Verdict, Failure> {
        match self {
            Self::Cel(policy) => policy.review(review, context, deadline).await,
            Self::PodSecurity(_) if !pod_security::concerns(review) => Ok(Verdict::default()),
            &Self::PodSecurity(settings) => {
                let permit = context
                    .memory
                    .reserve(json::tree_bytes(review.body()), deadline)
                    .await?;
                let (size, review) = (review.body().len(), review.clone());
                off_thread_if_large(size, move || {
                    let _permit = permit;
                    pod_security::review(settings, &review)
                })
                .await
            }
            Self::Ownership(settings) => ownership::review(settings, review),
        }
    }
}
