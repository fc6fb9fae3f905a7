//! Loopback ports that stay free while a server restarts.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, UdpSocket};

/// A claim on a TCP port.
///
/// The number lies below the ephemeral range, so no outgoing connection takes it. Holding the UDP
/// port of the same number keeps other tests off it, in this process and in others.
pub(crate) struct Port {
    pub(crate) number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn claim() -> Self {
        // Not the thread's generator, which a test may have seeded.
        let mut random = fastrand::Rng::with_seed(RandomState::new().hash_one(()));
        (0..1000)
            .map(|_| random.u16(20_000..32_000))
            .find_map(|number| {
                let address = (Ipv4Addr::LOCALHOST, number);
                let _claim = UdpSocket::bind(address).ok()?;
                is_unused(address).then_some(Self { number, _claim })
            })
            .expect("no free loopback port")
    }
}

/// Binds without listening: a listener that a concurrent fork inherits would keep the port busy.
fn is_unused(address: (Ipv4Addr, u16)) -> bool {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address.into()).is_ok()
}

/// A loopback port that nothing listens on, reserved until the test process ends.
pub fn free_port() -> u16 {
    Box::leak(Box::new(Port::claim())).number
}
