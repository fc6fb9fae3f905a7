//! The labels and annotations by which deployers claim objects. Anyone can write them.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use super::ObjectId;
use crate::Review;
use crate::json::JsonError;

/// A program that deploys objects and marks them as its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tool {
    /// Flux's kustomize-controller.
    FluxKustomize,
    /// Flux's helm-controller.
    FluxHelm,
    /// Argo CD.
    ArgoCd,
    /// Helm by itself. Its releases are not API objects.
    Helm,
}

impl Tool {
    /// The tool that goes by this name as a field manager or a service account.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "kustomize-controller" => Some(Self::FluxKustomize),
            "helm-controller" => Some(Self::FluxHelm),
            "argocd-controller" => Some(Self::ArgoCd),
            "helm" => Some(Self::Helm),
            _ => None,
        }
    }

    /// The tool that the request names as its field manager. A delete names none.
    pub fn writing(review: &Review) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Options {
            field_manager: String,
        }
        let options: Options = serde_json::from_slice(&review.options()?).ok()?;
        Self::named(&options.field_manager)
    }

    /// The kind of this tool's owners, such as `Kustomization`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::FluxKustomize => "Kustomization",
            Self::FluxHelm => "HelmRelease",
            Self::ArgoCd => "Application",
            Self::Helm => "Helm release",
        }
    }
}

/// The owner that a mark names. Both names are safe in a URL and in a message.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    /// The tool that wrote the mark.
    pub tool: Tool,
    /// Empty for an Application in Argo CD's own namespace.
    pub namespace: String,
    /// The owner's name.
    pub name: String,
}

impl Owner {
    fn new(tool: Tool, namespace: Option<&str>, name: &str) -> Option<Self> {
        let is_name = |text: &str, longest| {
            let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
            text.len() <= longest
                && text.starts_with(plain)
                && text.chars().all(|c| plain(c) || c == '-' || c == '.')
        };
        (is_name(name, 253) && namespace.is_none_or(|text| is_name(text, 63))).then(|| Self {
            tool,
            namespace: namespace.unwrap_or_default().to_owned(),
            name: name.to_owned(),
        })
    }

    /// Parses Argo CD's `name` or `namespace_name`.
    fn application(instance: &str) -> Option<Self> {
        match instance.split_once('_') {
            Some((namespace, name)) => Self::new(Tool::ArgoCd, Some(namespace), name),
            None => Self::new(Tool::ArgoCd, None, instance),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        let kind = self.tool.kind();
        write!(f, "{kind} {}{slash}{}", self.namespace, self.name)
    }
}

/// The part of an object's metadata that tells who owns it.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marks {
    labels: Option<BTreeMap<String, Option<String>>>,
    annotations: Option<BTreeMap<String, Option<String>>>,
    owner_references: Option<Vec<OwnerReference>>,
}

#[derive(Debug, Deserialize)]
struct OwnerReference {
    controller: Option<bool>,
}

impl Marks {
    /// Reads the marks from a whole object.
    pub fn read(object: &[u8]) -> Result<Self, JsonError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Option<Marks>,
        }
        let object: Object = serde_json::from_slice(object)?;
        Ok(object.metadata.unwrap_or_default())
    }

    /// The owner that this tool's mark names, if the object has a well-formed one.
    pub fn owner(&self, tool: Tool, object: &ObjectId) -> Option<Owner> {
        let labelled =
            |namespace, name| Owner::new(tool, Some(self.label(namespace)?), self.label(name)?);
        match tool {
            Tool::FluxKustomize => labelled(
                "kustomize.toolkit.fluxcd.io/namespace",
                "kustomize.toolkit.fluxcd.io/name",
            ),
            Tool::FluxHelm => labelled(
                "helm.toolkit.fluxcd.io/namespace",
                "helm.toolkit.fluxcd.io/name",
            ),
            Tool::ArgoCd => self.tracking_application(object),
            Tool::Helm => self.helm_release(),
        }
    }

    /// The Application in this label, for an Argo CD that tracks by label.
    pub fn labelled_application(&self, key: &str) -> Option<Owner> {
        Owner::application(self.label(key)?)
    }

    /// Everyone who claims the object. A HelmRelease stands for its Helm release too.
    /// Argo CD's instance label is no claim, since Helm charts set it too.
    pub(super) fn owners(&self, object: &ObjectId) -> Vec<Owner> {
        let owner = |tool| self.owner(tool, object);
        let helm = owner(Tool::FluxHelm).or_else(|| owner(Tool::Helm));
        let claims = [owner(Tool::FluxKustomize), helm, owner(Tool::ArgoCd)];
        claims.into_iter().flatten().collect()
    }

    pub(super) fn helm_release(&self) -> Option<Owner> {
        Owner::new(
            Tool::Helm,
            Some(self.annotation("meta.helm.sh/release-namespace")?),
            self.annotation("meta.helm.sh/release-name")?,
        )
    }

    /// A tracking id that names another object was copied from there.
    fn tracking_application(&self, object: &ObjectId) -> Option<Owner> {
        let id = self.annotation("argocd.argoproj.io/tracking-id")?;
        let (instance, rest) = id.split_once(':')?;
        let (group_kind, place) = rest.split_once(':')?;
        let (namespace, name) = place.split_once('/')?;
        // The id of a cluster-scoped object holds the Application's destination namespace, and
        // that of a hook with `generateName` has no name.
        let is_its_own = group_kind.split_once('/')? == (&object.group, &object.kind)
            && (name == object.name || name.is_empty())
            && (object.namespace.is_empty() || namespace == object.namespace);
        Owner::application(instance).filter(|_| is_its_own)
    }

    /// Tells apart the Argo CD installations that share a cluster.
    pub(super) fn argo_cd_installation(&self) -> &str {
        (self.annotation("argocd.argoproj.io/installation-id")).unwrap_or_default()
    }

    pub(super) fn is_controlled(&self) -> bool {
        let mut references = self.owner_references.iter().flatten();
        references.any(|reference| reference.controller == Some(true))
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key)?.as_deref()
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key)?.as_deref()
    }
}
