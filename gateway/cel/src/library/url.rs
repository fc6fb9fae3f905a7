//! URLs.

mod parts;

use std::collections::HashMap;

use cel::common::{
    types::{CelMap, CelMapKey, Kind, STRING_TYPE, Type},
    value::{CowVal, Val},
};

use self::parts::Url;
use super::{
    Builder, bool_result, failure,
    opaque::{Content, methods},
    text, text_list, text_result,
};
use crate::shape::Shape::{self, Bool, Map, Text};

impl Content for Url {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.URL");
}

pub(super) fn register(library: &mut Builder) {
    let string = &[&STRING_TYPE];
    library.function("url", string, Shape::of(Url::TYPE), |args| {
        Url::parse(text(&args, 0)?)
            .ok_or_else(|| failure("not a URL"))?
            .into_result()
    });
    library.function("isURL", string, Bool, |args| {
        bool_result(Url::is_valid(text(&args, 0)?))
    });
    methods! { library, url: Url,
        "getScheme": Text => text_result(&url.scheme),
        "getHost": Text => text_result(&url.host),
        "getHostname": Text => text_result(url.hostname_and_port().0),
        "getPort": Text => text_result(url.hostname_and_port().1),
        "getEscapedPath": Text => text_result(&url.escaped_path),
        "getQuery": Map => Ok(CowVal::owned(query(url))),
    }
}

fn query(url: &Url) -> CelMap<'static> {
    let entries = url.query().into_iter().map(|(key, values)| {
        let values: Box<dyn Val> = Box::new(text_list(values));
        (CelMapKey::from(key), values)
    });
    CelMap::from(entries.collect::<HashMap<_, _>>())
}
