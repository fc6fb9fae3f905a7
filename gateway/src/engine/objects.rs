//! A review as CEL's variables. All conditions and policies of one action share them, and so parse it once.

use std::fmt;
use std::sync::Arc;

use admission_gateway_backends::{Failure, Review};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::cel::Variable;
use super::conditions::Input;
use super::memory::{MemoryPermit, ReviewMemory};

pub(crate) struct Objects {
    pub(crate) review: Arc<Review>,
    pub(crate) variables: Input,
    memory: OnceCell<Result<MemoryPermit, Failure>>,
}

impl Objects {
    pub(crate) fn new(review: &Arc<Review>) -> Arc<Self> {
        Arc::new(Self {
            review: review.clone(),
            variables: Arc::new(Variable::of(review)),
            memory: OnceCell::new(),
        })
    }

    /// Sets memory aside, once, for the objects as values, and tells how much.
    pub(crate) async fn reserve(
        &self,
        memory: &ReviewMemory,
        deadline: Instant,
    ) -> Result<usize, Failure> {
        let reserve = || memory.reserve_for_cel(&self.review, deadline);
        let reserved = self.memory.get_or_init(reserve).await.as_ref();
        reserved.map(MemoryPermit::bytes).map_err(Clone::clone)
    }
}

/// The objects may be Secrets.
impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Objects").finish_non_exhaustive()
    }
}
