//! Collects a reply's body within `maxReplyBytes` and the gateway's memory.

use bytes::Bytes;

use crate::{CallState, Cause, Failure};

/// Nearly every reply is smaller, and is read without asking for memory.
const SMALL_REPLY: usize = 16 << 10;
/// Memory for a reply of unknown length is reserved in steps of this factor.
const GROWTH: usize = 8;

pub(crate) struct ReplyBuffer<'a> {
    pub(crate) bytes: Vec<u8>,
    limit: usize,
    reserved: usize,
    call: &'a dyn CallState,
}

impl<'a> ReplyBuffer<'a> {
    pub(crate) fn new(limit: usize, call: &'a dyn CallState) -> Self {
        Self {
            bytes: Vec::new(),
            limit,
            reserved: SMALL_REPLY,
            call,
        }
    }

    /// `declared` is the length of the whole body, if the backend gave one. While this waits for
    /// memory nothing more is read, so the rest of the reply stays with the backend.
    pub(crate) async fn push(
        &mut self,
        chunk: Bytes,
        declared: Option<usize>,
    ) -> Result<(), Failure> {
        let length = self.bytes.len() + chunk.len();
        if length > self.limit {
            // It may be a denial, which the API server would take at any size.
            let limit = self.limit;
            return Err(Cause::Overload.because(format_args!(
                "its reply is larger than maxReplyBytes ({limit})"
            )));
        }
        if length > self.reserved {
            let declared = declared.filter(|declared| (length..self.limit).contains(declared));
            self.reserved = declared.unwrap_or(self.limit.min(GROWTH * length));
            self.call.reserve_reply(self.reserved).await?;
            self.bytes
                .reserve_exact(declared.unwrap_or(length) - self.bytes.len());
        }
        self.bytes.extend_from_slice(&chunk);
        Ok(())
    }
}
