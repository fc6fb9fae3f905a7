//! The example in docs/operating.md.

use admission_gateway_tests::{cli, examples, merged};
use serde_json::{Value, json};

#[tokio::test]
async fn the_settings_in_the_manual_are_valid_and_are_the_defaults() {
    let example = &examples("docs/operating.md", "yaml")[0];
    let check = cli(["check", "--config", "-"]).stdin(example);
    check.run().await.success();

    let schema = cli(["schema"]).run().await.json();
    let example: Value = serde_saphyr::from_str(example).unwrap();
    let server = &schema["properties"]["server"]["default"];
    assert_eq!(&merged(server.clone(), example["server"].clone()), server);
    let backend = merged(
        example["backends"][0].clone(),
        json!({"name": null, "http": null}),
    );
    for (key, value) in backend.as_object().unwrap() {
        let default = &schema["$defs"]["Backend"]["properties"][key]["default"];
        assert_eq!(value, default, "{key}");
    }
}
