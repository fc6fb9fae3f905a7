//! What `scripts/release` makes, from a registry on loopback to a refused Pod.

use std::fs;
use std::path::Path;

use admission_gateway_tests::{
    Node, Output, Program, binary, examples, free_port, repository, tool,
};
use serde_json::Value;

use super::installation::USUAL_NAME;
use super::other_installs::assert_refused_as_shown;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Building the real programs takes too long, so the one under test stands in, with a mere header for the other architecture.
fn put_programs(directory: &Path) {
    let mut platforms = [("linux-amd64", 0x3e), ("linux-arm64", 0xb7)];
    platforms.rotate_left(cfg!(target_arch = "aarch64").into());
    let [own, other] = platforms.map(|(platform, _)| {
        fs::create_dir_all(directory.join(platform)).unwrap();
        directory.join(platform).join("admission-gateway")
    });
    fs::copy(binary(), own).unwrap();
    fs::write(other, [&[0; 18][..], &[platforms[1].1, 0]].concat()).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cluster-node, crane, kubectl, helm, public-cas, syft"]
async fn a_release_is_published_and_the_quick_start_runs_from_its_archive() {
    let node = Node::start("admission-gateway-released").await;
    let (work, port) = (tempfile::tempdir().unwrap(), free_port());
    let image = format!("localhost:{port}/owner/name");
    let name = format!("admission-gateway-{VERSION}");
    put_programs(&work.path().join("programs"));
    let script = |name| Program::new(repository().join("scripts").join(name)).current_dir(&work);
    let release = script("release").args(["out", "--programs", "programs", "--image", &image]);
    let listed = release.run().await.success().replace(&name, "");
    let mut listed = Vec::from_iter(listed.lines());
    listed.sort_unstable();
    assert_eq!(
        listed.join(" "),
        "-config.schema.json -image.tar -linux-amd64.tar.gz -linux-arm64.tar.gz -manifests.yaml \
        -values.schema.json .spdx.json .tgz SHA256SUMS"
    );
    let manifests = fs::read_to_string(work.path().join(format!("out/{name}-manifests.yaml")));
    assert!(
        manifests
            .unwrap()
            .contains(&format!("image: \"{image}:{VERSION}\""))
    );

    let schema = fs::read(work.path().join(format!("out/{name}-values.schema.json")));
    let schema: Value = serde_json::from_slice(&schema.unwrap()).unwrap();
    let config = &schema["properties"]["config"];
    assert!(config["type"] == "object" && config["required"].is_null());

    let registry = tool("crane").args(["registry", "serve", "--address"]);
    let mut registry = registry.arg(format!("127.0.0.1:{port}")).spawn();
    registry.wait_for_port(port).await;
    let digests = script("publish").arg("out").run().await.success();
    let [pushed, chart] = Vec::from_iter(digests.lines())[..] else {
        panic!("{digests}");
    };
    assert!(
        chart.contains("/owner/name/charts/admission-gateway@sha256:"),
        "{chart}"
    );
    let index = tool("crane").args(["manifest", pushed]).run().await.json();
    let platforms = index["manifests"].as_array().unwrap().iter();
    let platforms = Value::from_iter(platforms.map(|one| one["platform"]["architecture"].clone()));
    assert_eq!(platforms, Value::from_iter(["amd64", "arm64"]));

    let run = async |script: &str| -> Output {
        let shell = node.tool("bash").args(["-ec", script]);
        shell.current_dir(&work).run().await
    };
    let bridge = node.lend_port(port);
    if bridge.is_none() {
        run(&format!("{} out/{name}-image.tar", node.load_command()))
            .await
            .success();
    }
    let own = "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')";
    let unpack = format!("tar -xzf out/{name}-linux-{own}.tar.gz --strip-components 1");
    run(&unpack).await.success();
    let first = examples("README.md#get-it", "sh")
        .remove(0)
        .replace("demo", "demo --once");
    run(&first).await.success();
    let notices = fs::read_to_string(work.path().join("THIRD-PARTY-LICENSES")).unwrap();
    assert!(
        notices.contains("======== tokio v1.") && notices.contains("Permission is hereby granted")
    );

    let commands = examples("README.md#quick-start", "sh")[0].replace(USUAL_NAME, node.name);
    assert_refused_as_shown(&run(&commands).await.stderr);
    let from_registry = commands.replace("helm install", "helm upgrade").replace(
        "deploy/chart",
        &format!("oci://{image}/charts/admission-gateway --plain-http"),
    );
    assert_refused_as_shown(&run(&from_registry).await.stderr);
}
