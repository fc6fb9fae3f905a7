//! What `scripts/image` packs, and that the Dockerfile says the same.

use std::fs;
use std::path::Path;

use admission_gateway_tests::{Program, binary, read, repository, tool};
use serde_json::{Value, json};

fn script() -> Program {
    Program::new(repository().join("scripts/image"))
}

async fn unpack(archive: &Path, directory: &Path) {
    fs::create_dir(directory).unwrap();
    let tar = tool("tar").args(["--extract", "--file"]).arg(archive);
    tar.current_dir(directory).run().await.success();
}

#[tokio::test]
#[ignore = "needs diff, strip, tar"]
async fn the_dockerfile_and_the_script_give_the_same_image() {
    let work = tempfile::tempdir().unwrap();
    let path = |name: &str| work.path().join(name);
    let pack = script().arg("--binary").arg(binary()).arg("--output");
    pack.arg(path("image.tar")).run().await.success();
    unpack(&path("image.tar"), &path("image")).await;
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap();
        path("image/blobs").join(digest.replace(':', "/"))
    };
    let parse = |file| serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap();
    let index = parse(blob(&parse(path("image/index.json"))["manifests"][0]));
    let manifest = parse(blob(&index["manifests"][0]));
    unpack(&blob(&manifest["layers"][0]), &path("layer")).await;

    let dockerfile = read("deploy/Dockerfile");
    let (build, last_stage) = dockerfile.split_once("FROM scratch\n").unwrap();
    assert!(build.ends_with("RUN scripts/image --directory /image\n\n"));
    let copy = script().arg("--binary").arg(binary()).arg("--directory");
    copy.arg(path("copied")).run().await.success();
    let diff = tool("diff").args(["--recursive", "layer", "copied"]);
    diff.current_dir(&work).run().await.success();

    let mut settings = json!({});
    for line in last_stage.lines() {
        match line.split_once(' ').unwrap() {
            ("COPY", what) => assert_eq!(what, "--from=build /image /"),
            ("USER", user) => settings["User"] = user.into(),
            ("ENV", variable) => settings["Env"] = json!([variable]),
            ("ENTRYPOINT", list) => settings["Entrypoint"] = list.parse().unwrap(),
            ("CMD", list) => settings["Cmd"] = list.parse().unwrap(),
            ("EXPOSE", ports) => {
                let ports = ports
                    .split(' ')
                    .map(|port| (format!("{port}/tcp"), json!({})));
                settings["ExposedPorts"] = ports.collect();
            }
            _ => panic!("the script has nothing like {line}"),
        }
    }
    assert_eq!(settings["User"], "65532:65532");
    assert_eq!(parse(blob(&manifest["config"]))["config"], settings);
}

#[tokio::test]
async fn bad_arguments_are_named() {
    for (args, cause) in [
        (["--tag", "no version"], "is not NAME:TAG"),
        (
            ["--binary", "/nonexistent"],
            "/nonexistent is not a program",
        ),
        (["--push", "there"], "unknown option --push"),
    ] {
        let output = script().args(args).run().await;
        assert!(
            output.status == 2 && output.stderr.contains(cause),
            "{output:?}"
        );
    }
}
