//! A large request, sent from the review's own bytes.
//!
//! tonic would encode a copy for every backend, and `maxBytesInFlight` counts a review once.

use std::convert::Infallible;
use std::mem::take;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use crate::proto::ReviewRequest;

const LARGE_BYTES: usize = 64 << 10;
/// The numbers of these fields in `backend.proto`.
const OBJECT: u32 = 12;
const OLD_OBJECT: u32 = 13;

/// The body of a gRPC call, in pieces.
pub(super) struct Frames(std::vec::IntoIter<Bytes>);

impl Frames {
    /// Encodes a large message and leaves it empty. Protobuf takes fields in any order.
    pub(super) fn take_if_large(message: &mut ReviewRequest) -> Option<Self> {
        if message.object.len() + message.old_object.len() < LARGE_BYTES {
            return None;
        }
        let objects = [
            (OBJECT, take(&mut message.object)),
            (OLD_OBJECT, take(&mut message.old_object)),
        ];
        let mut pieces = vec![Bytes::from(take(message).encode_to_vec())];
        for (number, object) in objects.into_iter().filter(|(_, json)| !json.is_empty()) {
            let mut head = Vec::new();
            encode_key(number, WireType::LengthDelimited, &mut head);
            encode_varint(object.len() as u64, &mut head);
            pieces.extend([head.into(), object]);
        }
        let length = u32::try_from(pieces.iter().map(Bytes::len).sum::<usize>());
        let uncompressed = [&[0][..], &length.unwrap_or(u32::MAX).to_be_bytes()].concat();
        pieces.insert(0, uncompressed.into());
        Some(Self(pieces.into_iter()))
    }
}

impl Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next().map(|piece| Ok(Frame::data(piece))))
    }
}
