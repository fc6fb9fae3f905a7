//! The requests that a backend is tried with.

use std::sync::Arc;

use admission_gateway_backends::{Review, json};
use admission_gateway_config::{Config, Operation, Problems};
use serde_json::{Value, json};

use crate::engine::routing::rule::{self, RuleFit};
use crate::record::About;
use crate::tools::manifests::documents::{Document, Documents};
use crate::tools::manifests::requests::{RequestBuilder, RequestDefaults, new_uid};

pub(super) struct Sample {
    pub(super) name: String,
    pub(super) review: Arc<Review>,
    /// Whether a route's rules send the backend such requests.
    pub(super) is_routed: bool,
}

pub(super) struct Samples {
    pub(super) sent: Vec<Sample>,
    /// The sent samples and all built-in ones, in which view pointers are looked up.
    pub(super) known: Vec<Arc<Review>>,
}

/// The given documents, or else the built-in objects that the backend's routes take, each under
/// every operation; and a CONNECT.
pub(super) fn of(config: &Config, backend: &str, given: Vec<Document>) -> anyhow::Result<Samples> {
    let mut routes = Vec::from_iter(&config.routes);
    routes.retain(|route| route.backends.iter().any(|name| name == backend));
    let sample = |(remark, review): (&str, Arc<Review>)| {
        let mut matchers = routes.iter().map(|route| &route.matcher);
        let is_routed =
            matchers.any(|m| rule::fit(&m.rules, m.match_policy, &review) == RuleFit::Matches);
        let about = About::new(&review).to_string();
        let parts = [&about, &*review.sub_resource, remark].into_iter();
        let name = Vec::from_iter(parts.filter(|part| !part.is_empty())).join(", ");
        Sample {
            name,
            review,
            is_routed,
        }
    };
    let mut built_in = Documents::default();
    built_in.add_bytes("samples", include_bytes!("samples.yaml"));
    let mut requests = RequestBuilder::new(config, &given, RequestDefaults::default());
    let mut variants_of = |documents: Vec<Document>| -> anyhow::Result<Vec<Vec<Sample>>> {
        let variants = |document| {
            let request = requests.build(document).map_err(Problems::from)?;
            Ok(shapes(request.review)?.into_iter().map(sample).collect())
        };
        documents.into_iter().map(variants).collect()
    };
    let (given, built_in) = (variants_of(given)?, variants_of(built_in.into_result()?)?);
    let all = given.iter().chain(&built_in).flatten();
    let known = all.map(|sample| sample.review.clone()).collect();

    let is_routed = |variants: &[Sample]| variants.iter().any(|sample| sample.is_routed);
    let (own, any_routed) = (given.is_empty(), built_in.iter().any(|f| is_routed(f)));
    let mut sent = Vec::from_iter(given.into_iter().flatten());
    for (number, variants) in built_in.into_iter().enumerate() {
        let is_connect = variants[0].review.operation == Operation::Connect;
        if is_connect || (own && (is_routed(&variants) || (!any_routed && number == 0))) {
            sent.extend(variants);
        }
    }
    Ok(Samples { sent, known })
}

/// A CREATE, and what else the API server can send about its object.
fn shapes(review: Arc<Review>) -> anyhow::Result<Vec<(&'static str, Arc<Review>)>> {
    let mut shapes = vec![("", review.clone())];
    if review.operation != Operation::Create || !review.sub_resource.is_empty() {
        return Ok(shapes);
    }
    let object = crate::tools::review::offline::object_of(&review);
    let update =
        json!({"operation": "UPDATE", "oldObject": object, "options": {"kind": "UpdateOptions"}});
    let delete =
        json!({"operation": "DELETE", "oldObject": object, "options": {"kind": "DeleteOptions"}});
    let prefix = json!({"name": null, "generateName": format!("{}-", review.object_name())});
    let nameless = json!({"object": {"metadata": prefix}});
    let changes = [
        ("no name yet", nameless, &["name"][..]),
        ("", update, &[]),
        ("null object", delete.clone(), &["object"]),
        ("as part of a collection", delete, &["object", "name"]),
    ];
    for (remark, changes, removed) in changes {
        shapes.push((remark, changed(&review, &changes, removed)?));
    }
    Ok(shapes)
}

/// The review under a new uid, with `changes` merged into its request.
pub(super) fn changed(
    review: &Review,
    changes: &Value,
    removed: &[&str],
) -> anyhow::Result<Arc<Review>> {
    let mut body = json::parse(review.body())?;
    let request = &mut body["request"];
    json_patch::merge(request, changes);
    request["uid"] = new_uid().into();
    // The API server leaves out an empty name, and writes null for an absent object.
    if removed.contains(&"object") {
        request["object"] = Value::Null;
    }
    if removed.contains(&"name")
        && let Some(fields) = request.as_object_mut()
    {
        fields.remove("name");
    }
    Ok(Arc::new(Review::parse(body.to_string().into())?))
}
