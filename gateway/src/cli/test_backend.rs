//! `test-backend`.

use super::Status;

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(_: Args) -> anyhow::Result<Status> {
    anyhow::bail!("this build has no `test-backend`")
}
