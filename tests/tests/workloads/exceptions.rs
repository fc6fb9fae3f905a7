//! Exceptions that name workloads.

use admission_gateway_tests::{eventually, merged};
use serde_json::json;

use super::setup::*;

const NAMESPACE: &str = "excepted";

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn cover_a_workloads_own_pods_and_no_others() {
    let setup = &Setup::start().await;
    let violator = |kind, name: &str| workload(kind, name, &running(UNPINNED));
    let warning = format!("images would deny the Pod template (exception old): {OBJECTION}");
    for (kind, name) in [("Deployment", "legacy"), ("CronJob", "nightly")] {
        assert_warned(
            &setup.create(NAMESPACE, &violator(kind, name)).await,
            &warning,
        );
    }
    setup.cluster.run_cron_job(NAMESPACE, "nightly").await;

    for (workload, between) in [("legacy", "ReplicaSet"), ("nightly", "Job")] {
        let real = &setup.pods(NAMESPACE, workload, 1).await[0];
        for forged in [
            imitation(real),
            violator("Pod", workload),
            violator(between, &format!("{workload}-30000000")),
            merged(
                violator(between, &format!("{workload}-abc")),
                json!({"spec": {"template": {"metadata": {"labels": {"pod-template-hash": "abc"}}}}}),
            ),
            violator("StatefulSet", workload),
        ] {
            assert_denied(&setup.create(NAMESPACE, &forged).await, OBJECTION);
        }
    }
    let elsewhere = violator("Deployment", "legacy");
    assert_denied(&setup.create("denied", &elsewhere).await, OBJECTION);

    // The route takes updates too, and the Job's controller must still get its finalizer off.
    let pod = &setup.pods(NAMESPACE, "nightly", 1).await[0];
    assert!(pod["metadata"]["finalizers"].is_array());
    let (status, done) = (
        format!("Pod/{}/status", name(pod)),
        json!({"status": {"phase": "Succeeded"}}),
    );
    setup.patch(NAMESPACE, &status, done).await.success();
    eventually("the finalizer to go", async || {
        setup.pods(NAMESPACE, "nightly", 1).await[0]["metadata"]["finalizers"].is_null()
    })
    .await;
}
