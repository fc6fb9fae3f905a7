//! What one team's work may hold of an action's memory, calls and threads, so that it leaves others room.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use admission_gateway_backends::{Cause, Failure, Review};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::share::Share;
use super::{Budget, Memory, MemoryPermit, ReviewMemory};

/// What a connection takes: the API server's while a review waits, or one to a backend during a call.
/// Counting it bounds the descriptors of all teams together.
const CONNECTION_BYTES: usize = 64 << 10;
const MAX_CALLS_IN_FLIGHT: usize = 64;

pub(super) struct Quota {
    pub(super) reviews: Arc<Share>,
    pub(super) work: Arc<Share>,
    calls: Arc<Semaphore>,
    cel: Arc<Semaphore>,
}

/// One review's place in a quota, for as long as the team's conditions or calls keep it waiting.
pub(super) struct Claim {
    pub(super) quota: Arc<Quota>,
    _body: MemoryPermit,
}

impl Quota {
    fn of(budget: &Budget) -> Arc<Self> {
        Arc::new(Self {
            reviews: budget.reviews.for_a_team(),
            work: budget.work.for_a_team(),
            calls: Arc::new(Semaphore::new(MAX_CALLS_IN_FLIGHT)),
            cel: Arc::new(Semaphore::new(1)),
        })
    }

    pub(super) async fn wait_for(
        &self,
        bytes: usize,
        deadline: Instant,
    ) -> Result<MemoryPermit, Failure> {
        if !self.work.could_hold(bytes) {
            return Err(used_up());
        }
        // Nobody hears of this shortage, since no other team's call should give way for it.
        let unheard = Notify::new();
        let taking = timeout_at(deadline, self.work.take(bytes, &unheard, deadline));
        taking.await.map_err(|_| used_up())
    }
}

impl Memory {
    /// Divides what is assured to teams among these, and forgets any other.
    pub(crate) fn set_teams(&self, names: &[&str]) {
        self.quotas
            .lock()
            .retain(|name, _| names.contains(&&**name));
        for budget in &self.budgets {
            for share in [&budget.reviews, &budget.work] {
                share.teams.count.store(names.len(), Relaxed);
            }
        }
    }
}

impl ReviewMemory {
    /// The same memory, counted against the team's quota too. Fails at once if that has no room for the review.
    pub(crate) fn for_team(&self, team: &str, review: &Review) -> Result<Self, Failure> {
        if self.is_closed_to_teams {
            return Err(used_up());
        }
        let memory = &self.work.memory;
        let quota = {
            let mut quotas = memory.quotas.lock();
            let fresh = || memory.budgets.each_ref().map(Quota::of);
            quotas.entry(team.to_owned()).or_insert_with(fresh)[self.action() as usize].clone()
        };
        let mut claims = self.work.claims.lock();
        claims.retain(|claim| claim.strong_count() > 0);
        let mut held = claims.iter().filter_map(Weak::upgrade);
        let claim = match held.find(|claim| Arc::ptr_eq(&claim.quota, &quota)) {
            Some(claim) => claim,
            None => {
                let body = quota
                    .reviews
                    .try_take(review.body().len() + CONNECTION_BYTES);
                let claim = Arc::new(Claim {
                    _body: body.ok_or_else(used_up)?,
                    quota,
                });
                claims.push(Arc::downgrade(&claim));
                claim
            }
        };
        Ok(Self {
            claim: Some(claim),
            ..self.clone()
        })
    }

    /// The same memory, with which nothing is done for a team.
    pub(crate) fn closed_to_teams(self) -> Self {
        Self {
            is_closed_to_teams: true,
            ..self
        }
    }

    pub(crate) fn is_teams(&self) -> bool {
        self.claim.is_some()
    }

    /// Waits until none of the team's other expressions is being evaluated. Only teams take turns.
    pub(crate) async fn turn_for_cel(&self) -> Option<OwnedSemaphorePermit> {
        let cel = self.claim.as_ref()?.quota.cel.clone();
        cel.acquire_owned().await.ok()
    }

    /// Waits until the team may have one more call in flight. Only teams take turns.
    pub(crate) async fn turn_for_call(
        &self,
        deadline: Instant,
    ) -> Result<Option<(OwnedSemaphorePermit, MemoryPermit)>, Failure> {
        let Some(claim) = &self.claim else {
            return Ok(None);
        };
        let turn = claim.quota.calls.clone().acquire_owned().await;
        let connection = self.reserve(CONNECTION_BYTES, deadline).await?;
        Ok(turn.ok().map(|turn| (turn, connection)))
    }
}

pub(super) fn used_up() -> Failure {
    Cause::Overload.because("overloaded: the team's share of the memory is used up")
}
