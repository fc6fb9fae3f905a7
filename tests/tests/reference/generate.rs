//! Reference pages from what the binary says of itself.

use admission_gateway_tests::{cli, read};
use regex::Regex;
use serde_json::Value;

pub async fn help(command: Option<&str>) -> String {
    let program = cli(command.into_iter().chain(["-h"])).env("COLUMNS", "110");
    program.run().await.success()
}

pub async fn command_names() -> Vec<String> {
    let overview = help(None).await;
    let entry = Regex::new(r"(?m)^  ([a-z][a-z-]+)  ").unwrap();
    let entries = entry.captures_iter(&overview);
    entries.map(|found| found[1].to_owned()).collect()
}

pub async fn commands() -> String {
    let mut page = format!("\n```text\n{}```\n", help(None).await);
    for name in command_names().await {
        // Every command has the same logging options.
        let help = help(Some(&name)).await;
        let own: Vec<_> = help
            .split("\n\n")
            .filter(|part| !part.starts_with("Logging:"))
            .collect();
        page += &format!(
            "\n## {name}\n\n```text\n{}\n```\n",
            own.join("\n\n").trim_end()
        );
    }
    page
}

/// The metrics as the catalogue declares them, and the alerts as their rules describe them.
pub fn telemetry() -> String {
    let metric = r#"name: "admission_gateway_(\w+)",\s+labels: &\[(.*)\],\s+help: "(.*)",\s+kind: Kind::(\w+)"#;
    let catalogue = read("gateway/observe/src/metrics/catalogue.rs");
    let mut page = String::from(
        "\n## Metrics\n\n`/metrics` on the admin port serves these, each with the prefix `admission_gateway_`.\n\n\
        | Name | Type | Labels | Meaning |\n|---|---|---|---|\n",
    );
    for found in Regex::new(metric).unwrap().captures_iter(&catalogue) {
        let (_, [name, labels, help, kind]) = found.extract();
        let (kind, labels) = (kind.to_lowercase(), labels.replace('"', "`"));
        page += &format!("| `{name}` | {kind} | {labels} | {help} |\n");
    }
    page += "\n## Alerts\n\n| Alert | Severity | After | Says |\n|---|---|---|---|\n";
    let alerts: Value = serde_saphyr::from_str(&read("deploy/monitoring/alerts.yaml")).unwrap();
    let blank = Regex::new(r"\{\{ \$(?:labels\.)?(\w+)[^}]*\}\}").unwrap();
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        let [name, severity, after, summary, description] = [
            "/alert",
            "/labels/severity",
            "/for",
            "/annotations/summary",
            "/annotations/description",
        ]
        .map(|place| {
            rule.pointer(place)
                .and_then(Value::as_str)
                .unwrap_or_default()
        });
        let row = format!("| `{name}` | {severity} | {after} | {summary} {description} |\n");
        page += &blank.replace_all(&row, |found: &regex::Captures| found[1].to_uppercase());
    }
    page
}

/// One table for each kind of section, in the order in which they are first mentioned.
pub async fn configuration() -> String {
    let schema = cli(["schema"]).run().await.json();
    let mut sections = vec![("The file".to_owned(), &schema)];
    let (mut page, mut done) = (String::new(), 0);
    while let Some((title, section)) = sections.get(done).cloned() {
        page +=
            &format!("\n### {title}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n");
        for (key, property) in section["properties"].as_object().unwrap() {
            let value = describe(property, &schema, &mut sections);
            let required = section["required"]
                .as_array()
                .is_some_and(|keys| keys.contains(&key.as_str().into()));
            let default = match &property["default"] {
                _ if required => "required".into(),
                Value::Null | Value::Object(_) => String::new(),
                Value::Array(items) => items.iter().map(code).collect::<Vec<_>>().join(", "),
                scalar => code(scalar),
            };
            let meaning = property["description"].as_str().unwrap().replace('\n', " ");
            page += &format!(
                "| `{key}` | {value} | {default} | {} |\n",
                meaning.replace('|', "\\|")
            );
        }
        done += 1;
    }
    page
}

fn code(value: &Value) -> String {
    format!(
        "`{}`",
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    )
}

fn describe<'a>(
    property: &Value,
    schema: &'a Value,
    sections: &mut Vec<(String, &'a Value)>,
) -> String {
    if let Some(choices) = property["enum"].as_array() {
        let choices = choices.iter().filter(|choice| !choice.is_null());
        return choices.map(code).collect::<Vec<_>>().join(", ");
    }
    let property = property
        .get("anyOf")
        .map_or(property, |choices| &choices[0]);
    let Some(name) = property["$ref"]
        .as_str()
        .and_then(|path| path.rsplit('/').next())
    else {
        return match property["type"]
            .get(0)
            .unwrap_or(&property["type"])
            .as_str()
            .unwrap()
        {
            "array" => format!("list of {}", describe(&property["items"], schema, sections)),
            "object" => "map of text".into(),
            "string" => "text".into(),
            other => other.into(),
        };
    };
    let definition = &schema["$defs"][name];
    if let Some(choices) = definition["oneOf"].as_array() {
        let choices: Vec<_> = choices
            .iter()
            .map(|choice| code(&choice["const"]))
            .collect();
        return choices.join(", ");
    }
    if let Some(choices) = definition["enum"].as_array() {
        return choices.iter().map(code).collect::<Vec<_>>().join(", ");
    }
    if definition.get("properties").is_none() {
        return name
            .replace("AnyValue", "any value")
            .replace("Span", "duration")
            .replace("ByteSize", "size")
            .replace("Until", "date or time")
            .to_lowercase();
    }
    if sections.iter().all(|(title, _)| title != name) {
        sections.push((name.to_owned(), definition));
    }
    format!("[{name}](#{})", name.to_lowercase())
}
