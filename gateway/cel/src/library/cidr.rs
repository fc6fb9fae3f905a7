//! Address ranges.

use std::net::IpAddr;

use cel::{
    ExecutionError,
    common::types::{Kind, STRING_TYPE, Type},
};
use ipnet::IpNet;

use super::{
    Builder, bool_result, failure, int_result, ip,
    opaque::{Content, methods},
    text, text_result,
};
use crate::shape::Shape::{self, Bool, Number, Text};

impl Content for IpNet {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "net.CIDR");
}

pub(super) fn register(library: &mut Builder) {
    let (string, range, shape) = (&STRING_TYPE, IpNet::TYPE, Shape::of(IpNet::TYPE));
    library.extend(|env| env.add_type(range.to_owned()));
    library.function("cidr", &[string], shape, |args| {
        parse(text(&args, 0)?)?.into_result()
    });
    library.function("isCIDR", &[string], Bool, |args| {
        bool_result(parse(text(&args, 0)?).is_ok())
    });
    library.function("string", &[range], Text, |args| {
        text_result(IpNet::at(&args, 0)?.to_string())
    });
    library.method("containsIP", &[range, IpAddr::TYPE], Bool, |args| {
        bool_result(IpNet::at(&args, 0)?.contains(IpAddr::at(&args, 1)?))
    });
    library.method("containsIP", &[range, string], Bool, |args| {
        bool_result(IpNet::at(&args, 0)?.contains(&ip::parse(text(&args, 1)?)?))
    });
    library.method("containsCIDR", &[range, range], Bool, |args| {
        bool_result(IpNet::at(&args, 0)?.contains(IpNet::at(&args, 1)?))
    });
    library.method("containsCIDR", &[range, string], Bool, |args| {
        bool_result(IpNet::at(&args, 0)?.contains(&parse(text(&args, 1)?)?))
    });
    methods! { library, range: IpNet,
        "ip": Shape::of(IpAddr::TYPE) => range.addr().into_result(),
        "prefixLength": Number => int_result(range.prefix_len()),
        "masked": shape => range.trunc().into_result(),
    }
}

/// Keeps any host bits. Unlike `IpNet`'s own parser, Kubernetes refuses leading zeros.
fn parse(text: &str) -> Result<IpNet, ExecutionError> {
    let range = text.split_once('/').and_then(|(address, length)| {
        let prefix = length
            .parse()
            .ok()
            .filter(|n: &u8| n.to_string() == length)?;
        IpNet::new(ip::parse(address).ok()?, prefix).ok()
    });
    range.ok_or_else(|| failure("not a CIDR range"))
}
