//! What the API server does to an object before a webhook sees it. The commands do this to manifests,
//! and the engine to the Pods that it predicts.

mod decode;
pub(crate) mod defaults;
mod plugins;
pub(crate) mod pod;
mod resources;

use serde_json::Value;

pub(crate) use self::decode::Decoder;
pub(crate) use self::plugins::without_plugins;

/// Stands for the random end of a generated name, so that results can be repeated, compared and cached.
pub(crate) const SUFFIX: &str = "xxxxx";
/// The API server cuts a `generateName` to this length, so that the whole name fits a DNS label.
pub(crate) const LONGEST_PREFIX: usize = 58;

impl Decoder {
    /// Makes the object, of the built-in type `of`, what mutating webhooks are sent.
    pub(crate) fn admit(&mut self, object: &mut Value, of: &str) {
        self.decode(object, of);
        defaults::of_kind(of, object);
        plugins::apply(of, object);
    }
}
