use std::time::Duration;

use super::agreement::{ANSWER_TIMEOUT, LeaseState, Replica};

/// Replicas that each make a pass every second.
#[derive(Default)]
struct Fleet {
    state: LeaseState,
    replicas: Vec<Replica>,
    /// Every configuration that has held the Lease, in order.
    holders: Vec<String>,
}

impl Fleet {
    async fn start(&mut self, configuration: &str) {
        self.replicas.push(Replica::default());
        self.reload(self.replicas.len() - 1, configuration).await;
    }

    async fn reload(&mut self, replica: usize, configuration: &str) {
        self.replicas[replica].set_configuration(configuration);
        self.run(1).await;
    }

    async fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            for replica in &mut self.replicas {
                self.state.close_questions_except(&[]);
                replica.turn(&mut self.state).claim(true);
                replica.saved(true);
                if self.holders.last() != Some(&self.state.holder) {
                    self.holders.push(self.state.holder.clone());
                }
            }
            tokio::time::advance(Duration::from_secs(1)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_configuration_wins_at_once_and_an_old_replica_restarting_changes_nothing() {
    let mut fleet = Fleet::default();
    fleet.start("old").await;
    fleet.start("new").await;
    assert_eq!(fleet.holders, ["old", "new"]);
    fleet.replicas.remove(0);
    fleet.start("old").await;
    fleet.run(300).await;
    assert_eq!(fleet.holders, ["old", "new"]);
}

#[tokio::test(start_paused = true)]
async fn a_rollback_wins_once_the_newer_replicas_are_gone_and_a_second_try_at_once() {
    let mut fleet = Fleet::default();
    fleet.start("old").await;
    fleet.start("new").await;
    fleet.replicas.pop();
    fleet.run(20).await;
    assert_eq!(fleet.holders, ["old", "new", "old"]);
    fleet.start("new").await;
    assert_eq!(fleet.holders, ["old", "new", "old", "new"]);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_reaches_replicas_a_minute_apart_is_registered_once_each_way() {
    let mut fleet = Fleet::default();
    fleet.start("a").await;
    fleet.start("a").await;
    for configuration in ["b", "a"] {
        for replica in [0, 1] {
            fleet.reload(replica, configuration).await;
            assert_eq!(fleet.state.holder, configuration);
            fleet.run(60).await;
        }
    }
    assert_eq!(fleet.holders, ["a", "b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn any_history_settles_on_a_configuration_that_is_running() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fleet = Fleet::default();
        let mut running = Vec::new();
        for _ in 0..12 {
            let configuration = ["a", "b", "c", "d"][random.usize(..4)];
            let replica = random.usize(..=running.len());
            if replica == running.len() {
                running.push(configuration);
                fleet.start(configuration).await;
            } else if random.bool() || running.len() == 1 {
                running[replica] = configuration;
                fleet.reload(replica, configuration).await;
            } else {
                running.remove(replica);
                fleet.replicas.remove(replica);
            }
            fleet.run(random.u64(..8)).await;
        }
        fleet.run(2 * ANSWER_TIMEOUT.as_secs()).await;
        let changes = fleet.holders.len();
        fleet.run(60).await;
        assert_eq!(fleet.holders.len(), changes, "seed {seed}");
        assert!(running.contains(&&*fleet.state.holder), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_ca_is_unneeded_only_after_a_question_about_it_goes_unanswered() {
    let (mut state, mut asker) = (LeaseState::default(), Replica::default());
    for _ in 0..60 {
        assert!(!asker.turn(&mut state).nobody_needs("ca"));
        state.close_questions_except(&[]);
        tokio::time::advance(Duration::from_secs(1)).await;
    }
    assert!(!asker.turn(&mut state).nobody_needs("ca"));
    tokio::time::advance(ANSWER_TIMEOUT).await;
    asker.forget_questions();
    assert!(!asker.turn(&mut state).nobody_needs("ca"));
    tokio::time::advance(ANSWER_TIMEOUT).await;
    assert!(asker.turn(&mut state).nobody_needs("ca"));
}
