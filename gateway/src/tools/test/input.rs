//! Makes a case's request from its `object`, `oldObject` and `operation`.

use admission_gateway_config::yaml::Node;
use admission_gateway_config::{Config, Operation, Problems};
use jiff::Timestamp;
use serde_json::Value;

use super::cases::Case;
use crate::engine::json::items;
use crate::tools::manifests::documents::{Document, Documents, Origin};
use crate::tools::manifests::requests::{Request, RequestBuilder, RequestDefaults, is_review};

pub(super) struct Input {
    pub(super) request: Request,
    pub(super) builder: RequestBuilder,
    /// Those that stand beside the object in its file.
    pub(super) namespaces: Vec<Value>,
    pub(super) notes: Vec<String>,
}

pub(super) fn read(case: &Case, config: &Config, now: Timestamp) -> Result<Input, Problems> {
    let (mut context, mut notes) = (Vec::new(), Vec::new());
    let mut document = |node: &Option<Node>| {
        let read = |node| document(case, node, &mut context, &mut notes);
        node.as_ref().map(read).transpose()
    };
    let (new, old) = (document(&case.object)?, document(&case.old_object)?);
    let defaults = RequestDefaults {
        user: case.user.clone(),
        groups: case.groups.clone(),
        now,
        ..RequestDefaults::default()
    };
    let mut builder = RequestBuilder::new(config, &context, defaults);
    let namespaces = builder.namespaces(&context);
    for owner in context.into_iter().filter(|one| !is_definition(&one.value)) {
        builder.store(owner)?;
    }
    let refuse = |cause: &str| Err(case.origin.problem(cause).into());
    let has_review = new.iter().chain(&old).any(|one| is_review(&one.value));
    let request = match (case.operation, new, old) {
        (_, None, None) => return refuse("a case needs an `object`"),
        (None, Some(review), None) if has_review => builder.build(review)?,
        _ if has_review => {
            return refuse(
                "an AdmissionReview goes in `object`, with no `operation` or `oldObject`",
            );
        }
        (None | Some(Operation::Create), Some(new), None) => builder.build(new)?,
        (None | Some(Operation::Update), Some(new), Some(old)) => builder.update(new, old)?,
        (None | Some(Operation::Delete), None, Some(old))
        | (Some(Operation::Delete), Some(old), None) => builder.delete(old)?,
        (Some(Operation::Create), ..) => return refuse("a CREATE has no `oldObject`"),
        (Some(Operation::Update), ..) => return refuse("an UPDATE needs `object` and `oldObject`"),
        (Some(Operation::Delete), ..) => return refuse("a DELETE has only an `oldObject`"),
        (Some(_), ..) => return refuse("for this operation, give an AdmissionReview as `object`"),
    };
    Ok(Input {
        request,
        builder,
        namespaces,
        notes,
    })
}

fn document(
    case: &Case,
    node: &Node,
    context: &mut Vec<Document>,
    notes: &mut Vec<String>,
) -> Result<Document, Problems> {
    let origin = Origin::of(&case.origin.file, node);
    let Some(name) = node.as_text() else {
        let value = node.to_json();
        return Ok(Document { origin, value });
    };
    let mut documents = Documents::of_file(&case.directory.join(name))?;
    notes.append(&mut documents.notes);
    if documents.found.len() > 1 {
        let owners = Vec::from_iter(documents.found.iter().flat_map(|one| owners(&one.value)));
        context.extend(documents.found.extract_if(.., |Document { value, .. }| {
            is_definition(value)
                || owners.contains(&[&value["kind"], &value["metadata"]["name"]].map(Value::clone))
        }));
    }
    match <[_; 1]>::try_from(documents.found) {
        Ok([only]) => Ok(only),
        Err(all) => {
            let cause = format!("{name} holds {} objects, and a case takes one", all.len());
            Err(origin.problem(cause).into())
        }
    }
}

fn is_definition(document: &Value) -> bool {
    document["kind"] == "Namespace" || document["kind"] == "CustomResourceDefinition"
}

/// The kinds and names in the owner references of a manifest, or of an AdmissionReview's objects.
fn owners(document: &Value) -> impl Iterator<Item = [Value; 2]> {
    let request = document.get("request").unwrap_or(document);
    let objects = [document, &request["object"], &request["oldObject"]].into_iter();
    let references = objects.flat_map(|one| items(&one["metadata"]["ownerReferences"]));
    references.map(|one| [one["kind"].clone(), one["name"].clone()])
}
