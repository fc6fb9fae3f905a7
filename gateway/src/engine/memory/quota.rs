//! What one team's work may hold of an action's memory and threads, so that it leaves others room.

use std::sync::{Arc, Weak};

use admission_gateway_backends::{Cause, Failure, Review};
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::share::Share;
use super::{Budget, MemoryPermit, REVIEW_OVERHEAD, ReviewMemory};

/// A team's quota is this part of each share.
const DIVISOR: usize = 4;

pub(super) struct Quota {
    reviews: Arc<Share>,
    pub(super) work: Arc<Share>,
    /// Costly expressions run on a few threads that all teams share.
    cel: Semaphore,
}

/// One review's place in a quota, for as long as the team's conditions or calls keep it waiting.
pub(super) struct Claim {
    pub(super) quota: Arc<Quota>,
    _body: MemoryPermit,
}

impl Quota {
    fn of(budget: &Budget) -> Arc<Self> {
        // While the quota is empty, it takes one item of up to twice its size.
        let part = |whole: &Share| Share::new(whole.limit / DIVISOR, 2 * whole.limit / DIVISOR);
        Arc::new(Self {
            reviews: part(&budget.reviews),
            work: part(&budget.work),
            cel: Semaphore::new(1),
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

impl ReviewMemory {
    /// The same memory, counted against the team's quota too. Fails at once if that has no room for the review.
    pub(crate) fn for_team(&self, team: &str, review: &Review) -> Result<Self, Failure> {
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
                    .try_take(review.body().len() + REVIEW_OVERHEAD);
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

    /// Waits until none of the team's other expressions is being evaluated. Only teams take turns.
    pub(crate) async fn turn_for_cel(
        &self,
        deadline: Instant,
    ) -> Result<Option<SemaphorePermit<'_>>, Failure> {
        let Some(claim) = &self.claim else {
            return Ok(None);
        };
        let turn = timeout_at(deadline, claim.quota.cel.acquire()).await;
        let late = |_| Cause::Overload.because("overloaded: the team's expressions take too long");
        turn.map(Result::ok).map_err(late)
    }
}

fn used_up() -> Failure {
    Cause::Overload.because("overloaded: the team's share of the memory is used up")
}
