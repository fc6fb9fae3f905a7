//! URLs.

mod parts;

use std::collections::HashMap;

use cel::common::{
    types::{CelMap, CelMapKey, Kind, STRING_TYPE, Type},
    value::{CowVal, Val},
};

use self::parts::Url;
use super::{Builder, bool_result, failure, opaque::Content, text, text_list, text_result};
use crate::shape::Shape::{self, Bool, Map, Text};

impl Content for Url {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.URL");
}

pub(super) fn register(library: &mut Builder) {
    let (string, url) = (&[&STRING_TYPE], &[Url::TYPE]);
    library.function("url", string, Shape::of(Url::TYPE), |args| {
        Url::parse(text(&args, 0)?)
            .ok_or_else(|| failure("not a URL"))?
            .into_result()
    });
    library.function("isURL", string, Bool, |args| {
        bool_result(Url::is_valid(text(&args, 0)?))
    });
    library.method("getScheme", url, Text, |args| {
        text_result(&Url::at(&args, 0)?.scheme)
    });
    library.method("getHost", url, Text, |args| {
        text_result(&Url::at(&args, 0)?.host)
    });
    library.method("getHostname", url, Text, |args| {
        text_result(Url::at(&args, 0)?.hostname_and_port().0)
    });
    library.method("getPort", url, Text, |args| {
        text_result(Url::at(&args, 0)?.hostname_and_port().1)
    });
    library.method("getEscapedPath", url, Text, |args| {
        text_result(&Url::at(&args, 0)?.escaped_path)
    });
    library.method("getQuery", url, Map, |args| {
        let entries = Url::at(&args, 0)?.query().into_iter().map(|(key, values)| {
            (
                CelMapKey::from(key),
                Box::new(text_list(values)) as Box<dyn Val>,
            )
        });
        Ok(CowVal::owned(CelMap::from(
            entries.collect::<HashMap<_, _>>(),
        )))
    });
}
