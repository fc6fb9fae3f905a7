//! Pod policies and workloads, on a real API server with its controllers.

mod applying;
mod exceptions;
mod existing;
mod notes;
mod prediction;
mod registration;
mod setup;

use self::setup::Setup;

/// The parts share one cluster, in which each has its own namespaces and routes.
#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager, kubectl"]
async fn pod_policies_judge_workloads() {
    let setup = Setup::start().await;
    existing::deploy_violators(&setup).await;
    setup.cluster.register(&setup.gateway).await;

    applying::kubectl_prints_the_pod_backends_message(&setup).await;
    prediction::predicted_pods_equal_real_ones(&setup).await;
    prediction::defaults_and_mutators_prevent_false_denials(&setup).await;
    prediction::the_manual_lists_what_is_not_predicted(&setup).await;
    existing::violators_stay_operable(&setup).await;
    existing::new_violations_are_denied(&setup).await;
    exceptions::cover_a_workloads_own_pods_and_no_others(&setup).await;
    applying::a_template_and_its_pods_cost_two_calls_at_most(&setup).await;
}
