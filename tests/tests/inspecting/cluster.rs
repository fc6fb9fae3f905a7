use std::time::{Duration, SystemTime};

use admission_gateway_tests::{Backend, Ca, Cluster, Output, Reply, cli, free_port};
use base64::prelude::*;

use super::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// As a user who has these roles alone.
async fn inspect(cluster: &Cluster, user: &str, roles: &[&str], flags: &str) -> Output {
    for role in roles {
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": format!("{user}-{role}")},
            "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [{"kind": "User", "name": user}],
        });
        cluster.apply(binding).await;
    }
    cluster.settle_webhooks().await;
    let command = cli(["inspect"])
        .args(flags.split_whitespace())
        .arg("--kubeconfig");
    command
        .arg(cluster.kubeconfig_for(&cluster.token(user)))
        .run()
        .await
}

fn role(name: &str, rule: Value) -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]})
}

async fn prepare() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.create_namespace("hooks").await;
    cluster
        .apply(list([
            role(
                "reader",
                json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}),
            ),
            role(
                "metrics",
                json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}),
            ),
        ]))
        .await;
    cluster
}

/// Each endpoint is the name of a Pod, and whether it is ready.
fn service(name: &str, endpoints: &[(&str, bool)]) -> [Value; 2] {
    let endpoints = endpoints.iter().enumerate().map(|(number, (pod, is_ready))| {
        json!({"addresses": [format!("192.0.2.{}", number + 1)], "conditions": {"ready": is_ready}, "targetRef": {"name": pod}})
    });
    let metadata =
        json!({"namespace": "hooks", "name": name, "labels": {"kubernetes.io/service-name": name}});
    [
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app": name}, "ports": [{"port": 443}]}}),
        json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4", "endpoints": Vec::from_iter(endpoints)}),
    ]
}

fn bundle(ends: &[SystemTime]) -> Value {
    let pem = |end: &SystemTime| {
        Ca::generate_with(rcgen::KeyPair::generate().unwrap(), |ca| {
            ca.not_after = (*end).into()
        })
        .pem()
    };
    json!({"clientConfig": {"caBundle": BASE64_STANDARD.encode(String::from_iter(ends.iter().map(pem)))}})
}

fn only_in(namespace: &str) -> Value {
    merged(
        on_pods(),
        json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}),
    )
}

fn daemon_set(namespace: &str, spec: Value) -> Value {
    let (labels, containers) = (
        json!({"app": "agent"}),
        json!({"containers": [{"name": "agent", "image": "agent"}]}),
    );
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"namespace": namespace, "name": "agent"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": merged(containers, spec)}},
    })
}

fn parked_behind(account: &str, name: &str) -> Value {
    let expression = format!(
        "!authorizer.serviceAccount('hooks', '{account}').group('admissionregistration.k8s.io')\
         .resource('validatingwebhookconfigurations').name('{name}').check('enforce:x').allowed()"
    );
    json!({"matchConditions": [{"name": "parked", "expression": expression}], "rules": [rule("example.com", &[&format!("{name}-things")])]})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn each_finding_has_a_case_that_raises_it_and_a_near_one_that_does_not() {
    let (cluster, ca, now) = (&prepare().await, Ca::generate(), SystemTime::now());
    for namespace in ["calico-system", "cilium", "own-network", "exporters"] {
        cluster.create_namespace(namespace).await;
    }
    cluster
        .kubectl("label namespace kube-system skip=yes".split(' '))
        .run()
        .await
        .success();
    let mounts = |path| json!({"hostNetwork": true, "volumes": [{"name": "host", "hostPath": {"path": path}}]});
    let policy = |name| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
            "spec": {"matchConstraints": {"resourceRules": [rule("example.com", &["things"])]}, "validations": [{"expression": "true"}]},
        })
    };
    let right = json!({"apiGroups": ["admissionregistration.k8s.io"], "resources": ["validatingwebhookconfigurations"], "verbs": ["enforce:x"]});
    let mut rights = role("two-parking", Value::Null);
    rights["rules"] = ["forsaken", "enforced"]
        .map(|name| merged(right.clone(), json!({"resourceNames": [name]})))
        .into();
    let services = [
        service("two", &[("a", true), ("b", true)]),
        service("one", &[("a", true), ("a", true), ("b", false)]),
        service("none", &[("a", false)]),
    ];
    cluster.apply(list(services.concat().into_iter().chain([
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "hooks", "name": "a", "labels": {"app": "two", "role": "hook"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}),
        daemon_set("calico-system", json!({"hostNetwork": true})),
        daemon_set("own-network", mounts("/etc/cni/net.d")),
        daemon_set("exporters", mounts("/proc")),
        daemon_set("cilium", json!({})),
        policy("unbound"),
        policy("bound"),
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "b"}, "spec": {"policyName": "bound", "validationActions": ["Deny"]}}),
        rights,
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "two-parking"}, "roleRef": {"kind": "ClusterRole", "name": "two-parking"}}),
    ]))).await;

    let backend = Backend::builder()
        .tls(&ca)
        .start(|_| Reply::deny("no"))
        .await;
    let at = |url: String| json!({"clientConfig": {"service": null, "url": url, "caBundle": ca.bundle()}});
    let open = || json!({"failurePolicy": "Ignore"});
    let takes = |group, resources: &[&str]| json!({"rules": [rule(group, resources)]});
    let selects = |key: &str, operator: &str, value: &str| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
    let unless = |expression| json!({"matchConditions": [{"name": "a", "expression": expression}]});
    let scoped = |scope| json!({"timeoutSeconds": 20, "rules": [merged(rule("example.org", &["*"]), json!({"scope": scope}))]});
    let opt_in = || json!({"objectSelector": selects("opt", "In", "in")});
    let slow = |resource, operator| json!({"timeoutSeconds": 20, "rules": [rule("", &[resource])], "objectSelector": selects("a", operator, "b")});
    #[rustfmt::skip]
    let cases = [
        ("", "healthy", vec![]),
        ("NoEndpoints", "no-service", vec![behind("absent")]),
        ("NoEndpoints", "not-ready", vec![behind("none"), open()]),
        ("NoEndpoints", "no-port", vec![json!({"clientConfig": {"service": {"port": 444}}})]),
        ("OneReplica", "single", vec![behind("one")]),
        ("", "single-open", vec![behind("one"), open()]),
        ("Certificate", "no-ca", vec![json!({"clientConfig": {"caBundle": null}})]),
        ("", "public-ca", vec![at(backend.url()), json!({"clientConfig": {"caBundle": null}})]),
        ("Certificate", "expired", vec![bundle(&[now - DAY])]),
        ("Certificate", "expiring", vec![bundle(&[now + 29 * DAY])]),
        ("", "lasting", vec![bundle(&[now + 31 * DAY])]),
        ("", "rotating", vec![bundle(&[now + DAY, now + 90 * DAY])]),
        ("Lockout", "system", vec![only_in("kube-system")]),
        ("", "system-open", vec![only_in("kube-system"), open()]),
        ("", "system-labelled", vec![only_in("kube-system"), json!({"namespaceSelector": selects("skip", "NotIn", "yes")})]),
        ("", "system-by-user", vec![only_in("kube-system"), unless("request.userInfo.username == 'a'")]),
        ("", "system-by-name", vec![only_in("kube-system"), unless("!request.namespace.startsWith('kube-')")]),
        ("Lockout", "system-by-kind", vec![only_in("kube-system"), unless("request.resource.resource != 'x'")]),
        ("Lockout", "leases", vec![takes("coordination.k8s.io", &["leases"])]),
        ("", "own-leases", vec![only_in("hooks"), takes("coordination.k8s.io", &["leases"])]),
        ("Lockout", "itself", vec![only_in("hooks")]),
        ("", "not-itself", vec![only_in("hooks"), json!({"objectSelector": selects("role", "NotIn", "hook")})]),
        ("Lockout", "calico", vec![only_in("calico-system")]),
        ("Lockout", "other-plugin", vec![only_in("own-network")]),
        ("", "only-a-name", vec![only_in("cilium")]),
        ("", "no-plugin", vec![only_in("exporters")]),
        ("Lockout", "nodes", vec![takes("", &["nodes"])]),
        ("", "some-nodes", vec![takes("", &["nodes"]), opt_in()]),
        ("Bypass", "no-debug", vec![behind("one"), open(), takes("", &["pods"])]),
        ("Secrets", "wildcard", vec![takes("", &["*"]), opt_in()]),
        ("Secrets", "namesake", vec![json!({"rules": [rule("", &["*"]), rule("example.com", &["secrets"])]}), opt_in()]),
        ("", "named", vec![takes("", &["secrets"]), opt_in()]),
        ("NoEffect", "removed", vec![takes("extensions", &["ingresses"])]),
        ("NoEffect", "no-rules", vec![json!({"rules": null})]),
        ("", "newer", vec![takes("scheduling.k8s.io", &["podgroups"])]),
        ("FailingOpen", "skipped", vec![at(format!("https://127.0.0.1:{}", free_port())), open(), takes("", &["podtemplates"])]),
        ("", "own-entry", vec![json!({"name": "configuration.admission-gateway.internal"}), at(format!("https://127.0.0.1:{}", free_port())), open(), takes("", &["podtemplates"])]),
        ("", "answering", vec![at(backend.url()), open(), takes("", &["limitranges"])]),
        ("Parked", "forsaken", vec![parked_behind("two", "forsaken")]),
        ("Parked", "woken", vec![parked_behind("gone", "woken")]),
        ("", "enforced", vec![parked_behind("two", "enforced")]),
        ("", "gateway", vec![json!({"name": "validate.admission-gateway.internal"}), takes("example.com", &["enforced-things"])]),
        ("Timeouts", "mutator-a", vec![slow("resourcequotas", "In")]),
        ("", "mutator-b", vec![slow("resourcequotas", "In"), json!({"timeoutSeconds": 15})]),
        ("", "mutator-c", vec![json!({"timeoutSeconds": 1, "rules": [merged(rule("", &["resourcequotas"]), json!({"scope": "Namespaced"}))]})]),
        ("", "mutator-scope-a", vec![scoped("Cluster")]),
        ("", "mutator-scope-b", vec![scoped("Namespaced")]),
        ("", "mutator-apart-a", vec![slow("replicationcontrollers", "In")]),
        ("", "mutator-apart-b", vec![slow("replicationcontrollers", "NotIn")]),
    ];
    cluster
        .apply(list(cases.iter().map(|(_, name, changes)| {
            let phase = if name.starts_with("mutator") {
                "Mutating"
            } else {
                "Validating"
            };
            configuration(
                phase,
                name,
                &[vec![bundle(&[now + 99 * DAY])], changes.clone()].concat(),
            )
        })))
        .await;
    cluster.settle_webhooks().await;
    let object = json!({"metadata": {"name": "a"}, "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}});
    for (resource, status) in [("podtemplates", 201), ("limitranges", 400)] {
        let path = format!("/api/v1/namespaces/default/{resource}");
        assert_eq!(cluster.api().post(&path, &object).await.status, status);
    }

    let output = inspect(cluster, "tenant", &["reader", "metrics"], "-o json").await;
    let (report, raised) = (
        output.json(),
        cases.iter().filter(|case| !case.0.is_empty()),
    );
    let expected = raised.map(|(finding, name, _)| format!("{name} {finding}"));
    assert_eq!(
        found(&report),
        expected.chain(["unbound NoEffect".into()]).collect()
    );
    // Its user may write nothing but access reviews.
    assert_eq!(
        (output.status, &report["unseen"], backend.count()),
        (1, &json!([]), 1)
    );
    assert_eq!(cluster.requests(&["accessreviews"]).await, 0);
    let of = |key: &str, name: &str| {
        report[key]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["configuration"] == name)
            .unwrap()
    };
    assert!(
        of("findings", "calico")["message"]
            .as_str()
            .unwrap()
            .contains("operator: NotIn, values: [calico-system]")
    );
    assert_eq!(of("webhooks", "single")["readyEndpoints"], 1);
    let calls = |name| {
        ["count", "rejections", "failures"].map(|key| of("webhooks", name)["calls"][key].clone())
    };
    assert_eq!(
        [calls("answering"), calls("skipped")],
        [[1, 1, 0], [1, 0, 1]]
    );

    let mut without_pods = role(
        "no-pods",
        json!({"apiGroups": ["admissionregistration.k8s.io", "discovery.k8s.io"], "resources": ["*"], "verbs": ["list"]}),
    );
    let services = json!({"apiGroups": [""], "resources": ["services"], "verbs": ["get"]});
    without_pods["rules"].as_array_mut().unwrap().push(services);
    cluster.apply(without_pods).await;
    let partly = inspect(cluster, "viewer", &["no-pods"], "-o json")
        .await
        .json();
    assert!(found(&partly).contains("not-ready NoEndpoints"), "{partly}");
    assert!(
        partly["unseen"].to_string().contains("own Pods: "),
        "{partly}"
    );

    let findings = report["findings"].as_array().unwrap().iter();
    assert_eq!(findings.filter(|one| one["name"] == "Timeouts").count(), 1);

    let text = inspect(cluster, "tenant", &[], "").await.stdout;
    assert!(
        text.starts_with("NoEndpoints") && text.lines().count() < 64,
        "{text}"
    );
    let all = inspect(cluster, "tenant", &[], "--all").await.stdout;
    assert!(cases.iter().all(|(_, name, _)| all.contains(name)), "{all}");
}

#[tokio::test]
#[ignore = "needs etcd, kube-apiserver, kubectl"]
async fn it_says_what_it_may_not_see_and_copes_with_500_webhooks() {
    let cluster = &prepare().await;
    let many = (0..500).map(|number| {
        let name = format!("hook-{number}");
        let changes = [
            behind(&name),
            json!({"failurePolicy": "Ignore", "rules": [rule("example.com", &["things"])]}),
        ];
        configuration("Mutating", &name, &changes)["webhooks"][0].take()
    });
    let mut all = configuration("Mutating", "many", &[]);
    all["webhooks"] = many.collect();
    cluster.apply(all).await;

    let viewer = inspect(cluster, "viewer", &["system:aggregate-to-view"], "").await;
    assert_eq!(viewer.status, 2);
    assert!(
        viewer.stdout.starts_with("not seen ")
            && viewer.stdout.contains("mutatingwebhookconfigurations"),
        "{viewer:?}"
    );
    let reader = inspect(cluster, "reader", &["reader"], "-o json")
        .await
        .json();
    let [unseen] = &reader["unseen"].as_array().unwrap()[..] else {
        panic!("{reader}")
    };
    assert!(
        unseen
            .as_str()
            .unwrap()
            .starts_with("the API server's metrics: forbidden"),
        "{unseen}"
    );
    assert_eq!(reader["findings"].as_array().unwrap().len(), 500 + 500 + 1);
    assert!(
        inspect(cluster, "reader", &[], "")
            .await
            .stdout
            .lines()
            .count()
            < 50
    );
}
