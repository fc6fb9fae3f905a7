//! The reference pages against the code, and the code against what earlier releases promised.

mod compatibility;
mod generate;
mod readme;
mod schema;
mod types;

use std::fs;

use admission_gateway_tests::{read, repository};

/// Everything in a page after this line is made from the code.
const MARK: &str = "<!-- Generated: UPDATE_DOCS=1 scripts/test reference:: -->\n";

fn assert_current(path: &str, generated: &str) {
    let page = read(path);
    let (written, found) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(repository().join(path), [written, MARK, generated].concat()).unwrap();
    }
    assert!(
        found == generated,
        "{path} is stale. To mend it, see its line\n{MARK}"
    );
}

#[tokio::test]
async fn the_configuration_reference_is_current() {
    assert_current(
        "docs/reference/configuration.md",
        &generate::configuration().await,
    );
}

#[tokio::test]
async fn the_command_reference_is_current() {
    assert_current("docs/reference/commands.md", &generate::commands().await);
}

#[test]
fn the_list_of_metrics_and_alerts_is_current() {
    assert_current("docs/reference/telemetry.md", &generate::telemetry());
}
