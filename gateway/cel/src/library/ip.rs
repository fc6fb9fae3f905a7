//! IP addresses.

use std::net::IpAddr;

use cel::{
    ExecutionError,
    common::types::{Kind, STRING_TYPE, Type},
};

use super::{
    Builder, bool_result, failure, int_result,
    opaque::{Content, methods},
    text, text_result,
};
use crate::shape::Shape::{self, Bool, Number, Text};

impl Content for IpAddr {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "net.IP");
}

pub(super) fn register(library: &mut Builder) {
    let (string, address) = (&[&STRING_TYPE], &[IpAddr::TYPE]);
    library.extend(|env| env.add_type(IpAddr::TYPE.to_owned()));
    library.function("ip", string, Shape::of(IpAddr::TYPE), |args| {
        parse(text(&args, 0)?)?.into_result()
    });
    library.function("isIP", string, Bool, |args| {
        bool_result(parse(text(&args, 0)?).is_ok())
    });
    library.function("ip.isCanonical", string, Bool, |args| {
        let written = text(&args, 0)?;
        bool_result(parse(written)?.to_string() == written)
    });
    library.function("string", address, Text, |args| {
        text_result(IpAddr::at(&args, 0)?.to_string())
    });
    methods! { library, address: IpAddr,
        "family": Number => int_result(if address.is_ipv4() { 4 } else { 6 }),
        "isUnspecified": Bool => bool_result(address.is_unspecified()),
        "isLoopback": Bool => bool_result(address.is_loopback()),
        "isLinkLocalUnicast": Bool => bool_result(is_link_local(address)),
        "isLinkLocalMulticast": Bool => bool_result(is_link_local_multicast(address)),
        "isGlobalUnicast": Bool => bool_result(!is_special(address)),
    }
}

/// Kubernetes refuses zones, leading zeros and IPv4 mapped into IPv6.
pub(super) fn parse(text: &str) -> Result<IpAddr, ExecutionError> {
    let address = text
        .parse()
        .ok()
        .filter(|address: &IpAddr| address.to_canonical() == *address);
    address.ok_or_else(|| failure("not an IP address"))
}

fn is_link_local(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_special(address: &IpAddr) -> bool {
    address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local(address)
        || matches!(address, IpAddr::V4(address) if address.is_broadcast())
}
