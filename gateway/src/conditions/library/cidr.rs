//! Address ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cel::{
    ExecutionError,
    common::types::{Kind, STRING_TYPE, Type},
};

use super::{Builder, bool_result, failure, int_result, ip, opaque::Content, text, text_result};
use crate::conditions::shape::Shape::{self, Bool, Number, Text};

/// The address keeps any host bits that were written.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Cidr {
    address: IpAddr,
    prefix: u32,
}

impl Content for Cidr {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "net.CIDR");
}

pub(super) fn register(library: &mut Builder) {
    let (string, range, shape) = (&STRING_TYPE, Cidr::TYPE, Shape::of(Cidr::TYPE));
    library.extend(|env| env.add_type(range.to_owned()));
    library.function("cidr", &[string], shape, |args| {
        Cidr::parse(text(&args, 0)?)?.into_result()
    });
    library.function("isCIDR", &[string], Bool, |args| {
        bool_result(Cidr::parse(text(&args, 0)?).is_ok())
    });
    library.function("string", &[range], Text, |args| {
        let Cidr { address, prefix } = Cidr::at(&args, 0)?;
        text_result(format!("{address}/{prefix}"))
    });
    library.method("containsIP", &[range, IpAddr::TYPE], Bool, |args| {
        bool_result(Cidr::at(&args, 0)?.contains(*IpAddr::at(&args, 1)?))
    });
    library.method("containsIP", &[range, string], Bool, |args| {
        bool_result(Cidr::at(&args, 0)?.contains(ip::parse(text(&args, 1)?)?))
    });
    library.method("containsCIDR", &[range, range], Bool, |args| {
        bool_result(Cidr::at(&args, 0)?.covers(*Cidr::at(&args, 1)?))
    });
    library.method("containsCIDR", &[range, string], Bool, |args| {
        bool_result(Cidr::at(&args, 0)?.covers(Cidr::parse(text(&args, 1)?)?))
    });
    library.method("ip", &[range], Shape::of(IpAddr::TYPE), |args| {
        Cidr::at(&args, 0)?.address.into_result()
    });
    library.method("prefixLength", &[range], Number, |args| {
        int_result(Cidr::at(&args, 0)?.prefix)
    });
    library.method("masked", &[range], shape, |args| {
        Cidr::at(&args, 0)?.masked().into_result()
    });
}

impl Cidr {
    fn parse(text: &str) -> Result<Self, ExecutionError> {
        let parsed = text.split_once('/').and_then(|(address, length)| {
            let address = ip::parse(address).ok()?;
            let prefix: u32 = length.parse().ok()?;
            let bits = if address.is_ipv4() { 32 } else { 128 };
            (prefix <= bits && prefix.to_string() == length).then_some(Self { address, prefix })
        });
        parsed.ok_or_else(|| failure("not a CIDR range"))
    }

    fn masked(self) -> Self {
        let address = match self.address {
            IpAddr::V4(address) => {
                let host = u32::MAX.checked_shr(self.prefix).unwrap_or(0);
                IpAddr::V4(address & Ipv4Addr::from(!host))
            }
            IpAddr::V6(address) => {
                let host = u128::MAX.checked_shr(self.prefix).unwrap_or(0);
                IpAddr::V6(address & Ipv6Addr::from(!host))
            }
        };
        Self { address, ..self }
    }

    fn contains(self, address: IpAddr) -> bool {
        Self { address, ..self }.masked() == self.masked()
    }

    fn covers(self, other: Self) -> bool {
        self.prefix <= other.prefix && self.contains(other.address)
    }
}
