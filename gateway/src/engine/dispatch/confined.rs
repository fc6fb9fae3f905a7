//! A call to a team's backend.

use std::sync::Arc;

use admission_gateway_backends::{Cause, Review};
use admission_gateway_config::Team;

use super::Run;
use crate::engine::caller::{CallContext, CallResult, Caller};
use crate::engine::teams;
use crate::record::CacheUse;

impl Run {
    /// Calls within the team's quota, and with only what the team may see of the request.
    pub(super) async fn call_confined(
        &self,
        team: &Team,
        caller: &Arc<Caller>,
        review: &Arc<Review>,
        context: CallContext,
    ) -> (CallResult, CacheUse) {
        let (settings, deadline) = (&caller.settings, context.deadline);
        let calling = async {
            if let Some(problem) = &team.unloaded {
                return Err(Cause::Request.because(problem));
            }
            let memory = context.memory.for_team(&team.name, review)?;
            teams::check_services(team, settings, &self.question.namespaces, deadline).await?;
            let _copy = match teams::hides_user_extra(team, review) {
                true => Some(memory.reserve(review.body().len(), deadline).await?),
                false => None,
            };
            let context = CallContext {
                memory: memory.clone(),
                ..context
            };
            Ok(caller.call(&teams::shown(team, review)?, context).await)
        };
        (calling.await).unwrap_or_else(|failure| (Err(failure), CacheUse::Off))
    }
}
