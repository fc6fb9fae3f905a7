//! Whether the API server has been seen to reach the gateway, before any route is registered.

use std::time::Duration;

use admission_gateway_config::Config;
use anyhow::ensure;
use tokio::time::Instant;

/// A check goes through one API server. The nodes of the others get this long to route the Service.
const PROPAGATION_DELAY: Duration = Duration::from_secs(2);
/// A new Service usually takes a few seconds, which is not worth a warning.
const WARN_AFTER: Duration = Duration::from_secs(15);

pub(super) fn unreachable(config: &Config) -> String {
    let port = config.server.listen.0.port();
    let gke = "; on private GKE, whose control plane reaches only 443 and 10250, set config.server.listen to \":10250\"";
    format!(
        "the API server does not reach the gateway's Pods on port {port}; check firewalls, \
         networkPolicy.reviewsFrom, the caBundle and server.tls.clientCaFile{}",
        if [443, 10250].contains(&port) {
            ""
        } else {
            gke
        }
    )
}

/// Whether the last check arrived, and since when checks have had that result.
#[derive(Default)]
pub(super) struct Reachability(Option<(bool, Instant)>);

impl Reachability {
    pub(super) fn note(
        &mut self,
        check: anyhow::Result<bool>,
        config: &Config,
    ) -> anyhow::Result<()> {
        let arrived = check.as_ref().is_ok_and(|arrived| *arrived);
        self.0.take_if(|(before, _)| *before != arrived);
        let (_, since) = self.0.get_or_insert((arrived, Instant::now()));
        ensure!(check? || since.elapsed() < WARN_AFTER, unreachable(config));
        Ok(())
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn is_proven(&self) -> bool {
        matches!(self.0, Some((true, since)) if since.elapsed() >= PROPAGATION_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_an_unbroken_run_of_answers_is_proof() {
        let (mut reach, config) = (Reachability::default(), &Config::default());
        reach.note(Ok(true), config).unwrap();
        assert!(!reach.is_proven());
        advance(PROPAGATION_DELAY).await;
        reach
            .note(Err(anyhow::anyhow!("refused")), config)
            .unwrap_err();
        reach.note(Ok(true), config).unwrap();
        assert!(!reach.is_proven());
        advance(PROPAGATION_DELAY).await;
        reach.note(Ok(true), config).unwrap();
        assert!(reach.is_proven());
    }

    #[tokio::test(start_paused = true)]
    async fn silence_is_an_error_only_once_it_is_unusual() {
        let (mut reach, config) = (Reachability::default(), &Config::default());
        reach.note(Ok(false), config).unwrap();
        advance(WARN_AFTER).await;
        assert_eq!(
            reach.note(Ok(false), config).unwrap_err().to_string(),
            unreachable(config)
        );
        assert!(!reach.is_proven());
    }
}
