//! Plays the API server's part: asks `/mutate`, applies the patch, and asks `/validate`.

use std::net::SocketAddr;

use admission_gateway_backends::{Review, Verdict, decode_reply, tls};
use anyhow::anyhow;

use crate::engine::patch::Patch;
use crate::record::Phase;
use crate::tools::review::offline::object_of;

pub(super) struct ApiServer {
    client: reqwest::Client,
    gateway: SocketAddr,
}

impl ApiServer {
    pub(super) fn new(gateway: SocketAddr, certificate: &str) -> anyhow::Result<Self> {
        let roots = tls::roots(certificate.as_bytes()).map_err(|cause| anyhow!(cause))?;
        let tls = rustls::ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let client = reqwest::Client::builder().tls_backend_preconfigured(tls);
        let client = client.no_proxy().build()?;
        Ok(Self { client, gateway })
    }

    /// The verdicts of both phases as one, with the patch of the first.
    pub(super) async fn admit(&self, review: &Review) -> anyhow::Result<Verdict> {
        let mut verdict = self.ask(Phase::Mutate, review).await?;
        if verdict.denial.is_none() {
            let object = Patch::decode(&verdict.patch)?.apply(&object_of(review))?;
            let patched = review.with_object(&object)?;
            let validation = self.ask(Phase::Validate, &patched).await?;
            verdict.denial = validation.denial;
            verdict.warnings.extend(validation.warnings);
        }
        Ok(verdict)
    }

    async fn ask(&self, phase: Phase, review: &Review) -> anyhow::Result<Verdict> {
        let url = format!("https://{}/{}", self.gateway, phase.as_str());
        let request = self
            .client
            .post(url)
            .header("content-type", "application/json");
        let response = request.body(review.body().clone()).send().await?;
        let reply = response.error_for_status()?.bytes().await?;
        let mutates = phase == Phase::Mutate;
        Ok(decode_reply(&reply, &review.uid, review.version, mutates)?)
    }
}
