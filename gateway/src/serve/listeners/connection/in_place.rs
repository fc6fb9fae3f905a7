//! Polls a future again in place when it wakes itself.
//!
//! hyper does that whenever a request's body is read. tokio takes it for a yield, and wakes another
//! thread to steal the task, which costs a review more than all its routing.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// After so many polls in a row, other tasks get their turn.
const MAX_POLLS: usize = 4;

#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    is_polling: AtomicBool,
    was_woken: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, SeqCst);
        if !self.is_polling.load(SeqCst) {
            self.task.wake();
        }
    }
}

pub(super) async fn in_place<T>(future: impl Future<Output = T>) -> T {
    let (mut future, relay) = (pin!(future), Arc::<Relay>::default());
    let waker = Waker::from(relay.clone());
    poll_fn(|task| {
        relay.task.register(task.waker());
        for _ in 0..MAX_POLLS {
            relay.is_polling.store(true, SeqCst);
            relay.was_woken.store(false, SeqCst);
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            relay.is_polling.store(false, SeqCst);
            if polled.is_ready() || !relay.was_woken.load(SeqCst) {
                return polled;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;
    use tokio::sync::mpsc;
    use tokio::time::timeout;

    use super::*;

    fn waking_itself(mut times: usize) -> impl Future<Output = ()> {
        poll_fn(move |task| {
            let Some(left) = times.checked_sub(1) else {
                return Poll::Ready(());
            };
            times = left;
            task.waker().wake_by_ref();
            Poll::Pending
        })
    }

    #[tokio::test]
    async fn a_future_that_keeps_waking_itself_yields_and_goes_on() {
        assert!(
            in_place(waking_itself(MAX_POLLS - 1))
                .now_or_never()
                .is_some()
        );
        assert!(in_place(waking_itself(MAX_POLLS)).now_or_never().is_none());
        in_place(waking_itself(100)).await;
    }

    #[tokio::test]
    async fn no_wake_from_another_thread_is_lost() {
        let (sender, mut receiver) = mpsc::channel(1);
        std::thread::spawn(move || (0..5000).try_for_each(|n| sender.blocking_send(n)));
        let receiving = tokio::spawn(in_place(async move {
            for number in 0..5000 {
                assert_eq!(receiver.recv().await, Some(number));
            }
        }));
        let received = timeout(Duration::from_secs(100), receiving).await;
        received.unwrap().unwrap();
    }
}
