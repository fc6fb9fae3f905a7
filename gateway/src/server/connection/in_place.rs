//! Keeps a connection on its thread when it wakes itself.
//!
//! hyper wakes the running task for each body that it hands over. tokio then queues the task and
//! rouses another worker, which steals it: twice in a review with one backend.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::AcqRel;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// A future that wakes itself more often than this in a row means to give way.
const MOST_POLLS: usize = 3;

const WAITING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

/// Passes a wake-up on to the task only while the future is waiting.
#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) == WAITING {
            self.task.wake();
        }
    }
}

/// Polls the future again at once if it was woken while it was being polled.
pub(super) async fn in_place<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let relay = Arc::new(Relay::default());
    let waker = Waker::from(relay.clone());
    poll_fn(|task| {
        relay.task.register(task.waker());
        for _ in 0..MOST_POLLS {
            relay.state.swap(POLLING, AcqRel);
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            if polled.is_ready() || relay.state.swap(WAITING, AcqRel) == POLLING {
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
    use std::pin::pin;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use tokio::sync::mpsc;

    use super::*;

    #[derive(Default)]
    struct Task(AtomicUsize);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    /// Whether one poll finishes a future that wakes itself, and how often its task is woken.
    fn poll_once(mut self_wakes: usize) -> (bool, usize) {
        let future = pin!(poll_fn(|cx| {
            if self_wakes == 0 {
                return Poll::Ready(());
            }
            self_wakes -= 1;
            cx.waker().wake_by_ref();
            Poll::Pending
        }));
        let task = Arc::new(Task::default());
        let waker = Waker::from(task.clone());
        let polled = pin!(in_place(future)).poll(&mut Context::from_waker(&waker));
        (polled.is_ready(), task.0.load(Relaxed))
    }

    #[test]
    fn waking_itself_reaches_the_scheduler_only_when_it_goes_on_and_on() {
        assert_eq!(poll_once(2), (true, 0));
        assert_eq!(poll_once(usize::MAX), (false, 1));
    }

    #[tokio::test]
    async fn no_wake_up_from_another_thread_is_lost() {
        let (sender, mut receiver) = mpsc::channel(1);
        std::thread::spawn(move || (0..20_000).try_for_each(|_| sender.blocking_send(1)));
        let counting = tokio::spawn(async move {
            let counting = async {
                let mut sum = 0;
                while let Some(one) = receiver.recv().await {
                    sum += one;
                }
                sum
            };
            in_place(pin!(counting)).await
        });
        let sum = tokio::time::timeout(Duration::from_secs(60), counting).await;
        assert_eq!(sum.unwrap().unwrap(), 20_000);
    }
}
