//! The one account of the memory that reviews take.
//!
//! Each action has two shares of it, so that `Warn` and `Audit` never take what `Deny` needs. One
//! share holds reviews as they arrived. The other holds what work on them adds: views, parsed
//! objects, mutated copies and replies.

mod quota;
mod share;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use admission_gateway_backends::{Cause, Failure, Review, json};
use admission_gateway_config::{Action, Limits};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use self::quota::{Claim, Quota};
pub(crate) use self::share::{MemoryPermit, SMALL};
use self::share::{Overdraft, Share};
use crate::record::MemoryUsage;

/// What a review takes beside its body, which bounds the number of tiny ones.
pub(crate) const REVIEW_OVERHEAD: usize = 8 << 10;
/// What a call takes while it waits for its turn or its reply.
const CALL_OVERHEAD: usize = 8 << 10;
/// Rides out a burst, yet refuses promptly. `Warn` work waits no longer, since a client waits too.
const SHORT_WAIT: Duration = Duration::from_millis(500);
/// Long enough for slow calls to give way. The review holds enforced memory meanwhile.
const ADVISORY_WAIT: Duration = Duration::from_millis(100);

pub(crate) struct Memory {
    /// By [`Action`].
    budgets: [Budget; 3],
    /// Reviews that each hold some memory could wait for one another for ever, and one object can
    /// need more than a share has. So one enforced review at a time may go past its share.
    overdraft: Arc<Share>,
    overdraft_turn: Arc<tokio::sync::Mutex<()>>,
    /// By team, and then by [`Action`].
    quotas: Mutex<HashMap<String, [Arc<Quota>; 3]>>,
}

struct Budget {
    reviews: Arc<Share>,
    work: Arc<Share>,
    /// Notified again and again while something urgently waits for either share.
    shortage: Notify,
}

impl Memory {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        let whole = limits.max_bytes_in_flight.0;
        // That is enough for any review, since `maxReviewBytes` is at most half of the whole.
        let largest = whole / 2 + REVIEW_OVERHEAD;
        let budget = |reviews, work| Budget {
            reviews: Share::new(reviews, largest),
            work: Share::new(work, largest),
            shortage: Notify::new(),
        };
        let advisory = || budget(whole / 2, whole / 4);
        Arc::new(Self {
            budgets: [advisory(), advisory(), budget(whole, whole)],
            overdraft: Share::new(0, 0),
            overdraft_turn: Arc::default(),
            quotas: Mutex::default(),
        })
    }

    /// Room for a review's body. Every review arrives under `Deny`.
    pub(crate) async fn admit(&self, action: Action, bytes: usize) -> Option<MemoryPermit> {
        let (budget, bytes) = (&self.budgets[action as usize], bytes + REVIEW_OVERHEAD);
        if let Some(permit) = budget.reviews.try_take(bytes) {
            return Some(permit);
        }
        let wait = match action {
            Action::Deny => SHORT_WAIT,
            _ => ADVISORY_WAIT,
        };
        let taking = timeout(
            wait,
            budget.reviews.take(bytes, &budget.shortage, Instant::now()),
        );
        Box::pin(taking).await.ok()
    }

    pub(crate) fn usage(&self) -> impl Iterator<Item = MemoryUsage> {
        let budgets = crate::engine::routing::ACTIONS
            .into_iter()
            .zip(&self.budgets);
        let shares = budgets.flat_map(|(action, budget)| {
            [
                (action, "reviews", &budget.reviews),
                (action, "work", &budget.work),
            ]
        });
        (shares.chain([(Action::Deny, "overdraft", &self.overdraft)])).map(
            |(action, name, share)| MemoryUsage {
                action,
                share: name,
                used: share.used(),
                limit: share.limit,
            },
        )
    }
}

/// What one review holds for its calls under one action. It is freed with the last clone.
#[derive(Clone)]
pub(crate) struct ReviewMemory {
    body: Option<Arc<MemoryPermit>>,
    work: Arc<Work>,
    /// Present while the work is a team's.
    claim: Option<Arc<Claim>>,
    is_closed_to_teams: bool,
}

struct Work {
    memory: Arc<Memory>,
    action: Action,
    /// For the verdicts, which live as long as the decision.
    kept: Mutex<Vec<MemoryPermit>>,
    overdraft: Mutex<Weak<Overdraft>>,
    claims: Mutex<Vec<Weak<Claim>>>,
}

impl ReviewMemory {
    pub(crate) fn new(memory: &Arc<Memory>, action: Action, body: Option<MemoryPermit>) -> Self {
        Self {
            body: body.map(Arc::new),
            work: Arc::new(Work {
                memory: memory.clone(),
                action,
                kept: Mutex::default(),
                overdraft: Mutex::default(),
                claims: Mutex::default(),
            }),
            claim: None,
            is_closed_to_teams: false,
        }
    }

    #[cfg(test)]
    pub(crate) fn for_tests() -> Self {
        Self::new(&Memory::new(&Limits::default()), Action::Deny, None)
    }

    pub(crate) fn action(&self) -> Action {
        self.work.action
    }

    pub(crate) fn without_body(&self) -> Self {
        Self {
            body: None,
            ..self.clone()
        }
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.body.as_ref().map_or(0, |permit| permit.bytes())
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<MemoryPermit> {
        let quota = match &self.claim {
            Some(claim) => Some(claim.quota.work.try_take(bytes)?),
            None => None,
        };
        Some(self.budget().work.try_take(bytes)?.counted_against(quota))
    }

    /// A permit for work that finds out only as it goes how much it needs.
    pub(crate) fn empty_permit(&self) -> MemoryPermit {
        let quota = self
            .claim
            .as_ref()
            .map(|claim| claim.quota.work.empty_permit());
        self.budget().work.empty_permit().counted_against(quota)
    }

    /// Room for the review's objects as CEL values. The admin's expressions wait for it, since they
    /// can't once they run. A team's pay only for what they open, which keeps them within a small quota.
    pub(crate) async fn reserve_for_cel(
        &self,
        review: &Review,
        deadline: Instant,
    ) -> Result<MemoryPermit, Failure> {
        if self.is_teams() {
            return Ok(self.empty_permit());
        }
        let trees = 2 * json::tree_bytes(review.body());
        self.reserve(trees, deadline).await
    }

    /// Room for one more call. The admin's enforced calls need none: each keeps a client waiting, so
    /// `maxConnections` bounds them.
    pub(crate) fn admit_call(&self) -> Result<Option<MemoryPermit>, Failure> {
        let quota = match &self.claim {
            Some(claim) => {
                Some((claim.quota.reviews.try_take(CALL_OVERHEAD)).ok_or_else(quota::used_up)?)
            }
            None if self.action() == Action::Deny => return Ok(None),
            None => None,
        };
        let permit = self
            .budget()
            .reviews
            .try_take(CALL_OVERHEAD)
            .ok_or_else(shortage)?;
        Ok(Some(permit.counted_against(quota)))
    }

    /// Waits for room to work in.
    pub(crate) async fn reserve(
        &self,
        bytes: usize,
        mut deadline: Instant,
    ) -> Result<MemoryPermit, Failure> {
        if let Some(permit) = self.try_reserve(bytes) {
            return Ok(permit);
        }
        if self.action() == Action::Warn {
            deadline = deadline.min(Instant::now() + SHORT_WAIT);
        }
        let quota = match &self.claim {
            Some(claim) => Some(Box::pin(claim.quota.wait_for(bytes, deadline)).await?),
            None => None,
        };
        // No call is given up for the sake of work that still has plenty of time.
        let urgent = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        let reserved = Box::pin(timeout_at(deadline, self.wait_for(bytes, urgent))).await;
        let permit = reserved.ok().flatten().ok_or_else(shortage)?;
        Ok(permit.counted_against(quota))
    }

    async fn wait_for(&self, bytes: usize, urgent: Instant) -> Option<MemoryPermit> {
        let (memory, budget) = (&self.work.memory, self.budget());
        let may_overdraw = self.action() == Action::Deny && self.claim.is_none();
        let could_fit = budget.work.could_hold(bytes);
        let turn = memory.overdraft_turn.clone().lock_owned();
        tokio::select! {
            biased;
            permit = budget.work.take(bytes, &budget.shortage, urgent), if could_fit => Some(permit),
            turn = self.own_overdraft() => Some(memory.overdraft.overdraw(bytes, turn)),
            turn = turn, if may_overdraw => {
                let turn = Arc::new(turn);
                *self.work.overdraft.lock() = Arc::downgrade(&turn);
                Some(memory.overdraft.overdraw(bytes, turn))
            }
            () = std::future::ready(()), if !could_fit && !may_overdraw => None,
        }
    }

    /// Returns once this review has the overdraft, which another of its calls may get at any time.
    async fn own_overdraft(&self) -> Arc<Overdraft> {
        loop {
            if let Some(turn) = self.work.overdraft.lock().upgrade() {
                return turn;
            }
            tokio::time::sleep(share::LOOK_EVERY).await;
        }
    }

    /// Gives back all but so many bytes, and the overdraft if they now fit the share.
    pub(crate) fn shrink(&self, mut permit: MemoryPermit, bytes: usize) -> MemoryPermit {
        permit.shrink_to(bytes);
        let regular = permit.is_overdraft().then(|| self.try_reserve(bytes));
        regular.flatten().unwrap_or(permit)
    }

    /// Holds the permit until the review ends.
    pub(crate) fn keep(&self, permit: MemoryPermit) {
        self.work.kept.lock().push(permit);
    }

    pub(crate) fn kept_bytes(&self) -> usize {
        self.work.kept.lock().iter().map(MemoryPermit::bytes).sum()
    }

    /// What one backend's slow calls may hold while others need the memory.
    pub(crate) fn allowance_for_slow_calls(&self) -> usize {
        self.budget().reviews.limit / 4
    }

    /// Returns when something has to wait for this action's memory.
    pub(crate) async fn wanted_elsewhere(&self) {
        self.budget().shortage.notified().await;
    }

    fn budget(&self) -> &Budget {
        &self.work.memory.budgets[self.action() as usize]
    }
}

pub(crate) fn shortage() -> Failure {
    Cause::Overload.because("overloaded: the memory for such calls is used up")
}

#[cfg(test)]
mod tests;
