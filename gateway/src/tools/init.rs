//! The files of a new backend. They are the examples in `backends/examples`, which `templates`
//! links to so that the packaged crate holds them.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Language {
    Cel,
    Python,
    #[value(name = "typescript")]
    TypeScript,
    Go,
    Rust,
}

/// Paths with their content.
type Files = &'static [(&'static str, &'static str)];

macro_rules! files {
    ($folder:literal: $($path:literal),+) => {
        &[$(($path, include_str!(concat!("../../templates/", $folder, "/", $path)))),+]
    };
}

const PROTO: Files = files!("common": "backend.proto");
const CEL: Files = files!("cel": "gateway.yaml", "policy.test.yaml", "README.md");
const SHIPPING: Files = files!("common": "README.md", "deploy/backend.yaml", "pod.yaml");
const VALIDATING: Files = files!("common/validating": "gateway.yaml", "policy.test.yaml");
const MUTATING: Files =
    files!("common/mutating": "gateway.yaml", "policy.test.yaml", "pod.expected.yaml");
/// The name of the backend and the route in the examples.
const EXAMPLE_NAME: &str = "my-policy";

/// A validator over HTTP, and the files that replace some of its own for the other kinds.
struct Template {
    requirements: &'static str,
    base: Files,
    /// The commands that start it.
    start: &'static str,
    grpc: Option<(Files, &'static str)>,
    /// The policy's one file, for a mutator.
    mutating: Files,
}

const PYTHON: Template = Template {
    requirements: "Python 3.11 or later",
    base: files!("python": "policy.py", "server.py", "Dockerfile", ".gitignore"),
    start: "python3 server.py",
    grpc: Some((
        files!("python/grpc": "server.py", "requirements.txt", "Dockerfile"),
        "python3 -m venv .venv\n\
         .venv/bin/pip install --requirement requirements.txt\n\
         .venv/bin/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. --grpc_python_out=. backend.proto\n\
         .venv/bin/python server.py",
    )),
    mutating: files!("python/mutating": "policy.py"),
};

const TYPESCRIPT: Template = Template {
    requirements: "Node.js 22.18 or later",
    base: files!("typescript": "policy.ts", "admission.ts", "server.ts", "package.json", "Dockerfile", ".gitignore"),
    start: "node server.ts",
    grpc: Some((
        files!("typescript/grpc": "server.ts", "package.json"),
        "npm install\nnode server.ts",
    )),
    mutating: files!("typescript/mutating": "policy.ts"),
};

const GO: Template = Template {
    requirements: "Go 1.22 or later",
    base: files!("go": "policy.go", "main.go", "go.mod", "Dockerfile", ".gitignore"),
    start: "go build -o backend .\n./backend",
    grpc: None,
    mutating: files!("go/mutating": "policy.go"),
};

// Cargo leaves a folder with a `Cargo.toml` out of a package, so the file has another name here.
const RUST: Template = Template {
    requirements: "a current stable Rust",
    base: files!("rust": "src/policy.rs", "src/verdict.rs", "src/main.rs", "Cargo.toml.in", "Dockerfile", ".gitignore"),
    start: "cargo build\ncargo run",
    grpc: Some((
        files!("rust/grpc": "src/main.rs", "build.rs", "Cargo.toml.in"),
        "cargo build\ncargo run",
    )),
    mutating: files!("rust/mutating": "src/policy.rs"),
};

pub(crate) struct Project {
    pub(crate) files: BTreeMap<&'static str, String>,
    pub(crate) policy_file: &'static str,
    /// Absent if there is no server.
    pub(crate) start: Option<&'static str>,
}

/// The backend, its route, the Service and the image are named after `directory`.
pub(crate) fn project(
    language: Language,
    directory: &str,
    grpc: bool,
    mutating: bool,
) -> anyhow::Result<Project> {
    let name = service_name(directory);
    let named = |(path, text): (&'static str, &str)| {
        (
            path.trim_end_matches(".in"),
            text.replace(EXAMPLE_NAME, &name),
        )
    };
    let template = match language {
        Language::Cel => {
            ensure!(
                !grpc && !mutating,
                "a policy in CEL has no server and no patches; leave out --grpc and --mutating"
            );
            return Ok(Project {
                files: CEL.iter().copied().map(named).collect(),
                policy_file: "gateway.yaml",
                start: None,
            });
        }
        Language::Python => PYTHON,
        Language::TypeScript => TYPESCRIPT,
        Language::Go => GO,
        Language::Rust => RUST,
    };
    let (mut layers, mut start) = (vec![template.base, SHIPPING, VALIDATING], template.start);
    if grpc {
        let Some((files, commands)) = template.grpc else {
            bail!("there is no gRPC template for this language; leave out --grpc");
        };
        layers.extend([files, PROTO]);
        start = commands;
    }
    if mutating {
        layers.extend([template.mutating, MUTATING]);
    }
    let mut files: BTreeMap<_, String> = layers.concat().into_iter().map(named).collect();
    if grpc && let Some(config) = files.get_mut("gateway.yaml") {
        *config = config.replace("http: {", "grpc: {");
    }
    let policy_file = template.mutating[0].0;
    let placeholders = [
        ("NAME", name.clone()),
        ("POLICY_FILE", policy_file.into()),
        ("REQUIREMENTS", template.requirements.into()),
        ("START", start.into()),
    ];
    for (path, text) in SHIPPING {
        let fill = |text: String, (key, value): &(&str, String)| text.replace(key, value);
        files.insert(path, placeholders.iter().fold(text.to_string(), fill));
    }
    // Docker's patterns start at the root of the folder, as these may.
    files.insert(".dockerignore", files[".gitignore"].clone() + ".git\n");
    Ok(Project {
        files,
        policy_file,
        start: Some(start),
    })
}

/// The nearest name that a Service may have.
fn service_name(directory: &str) -> String {
    let lower = directory.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric());
    let name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
    let name = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    match name[..name.len().min(63)].trim_end_matches('-') {
        // The gateway's own Service is in the same namespace, and YAML reads `null` as no name.
        "" | "admission-gateway" | "null" => "policy".into(),
        name => name.into(),
    }
}
