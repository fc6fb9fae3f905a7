//! Walks through JSON, checking all of it and decoding only what is asked for.
//!
//! serde_json can do the same, but skipping a Pod took it more instructions than all the rest of a
//! review together. The tests hold this to serde_json's judgement of what is valid.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;

use super::{JsonError, Outline};

type Result<T> = std::result::Result<T, JsonError>;
/// Where the text went wrong, and what should have stood there.
type Scanned = std::result::Result<usize, (usize, &'static str)>;

/// An outline has the containers of at least this size. As it grows, only ever larger ones get in.
const OUTLINED_BYTES: usize = 128;
/// How far it looks into a value that is skipped.
const OUTLINED_LEVELS: usize = 4;

/// A place in a JSON text. Errors never quote the text.
pub struct Cursor<'a> {
    text: &'a str,
    at: usize,
    /// Containers that were checked before, in the order of their starts, and where this text lies
    /// in the one that they were found in.
    checked: (&'a [Range<usize>], usize),
    /// The large containers that have been passed so far.
    passed: Vec<Range<usize>>,
    /// The closing bracket of each container being skipped. Nesting takes no stack.
    closers: Vec<u8>,
}

impl<'a> Cursor<'a> {
    /// At the start of the text.
    pub fn new(text: &'a str) -> Self {
        Self::with_checked(text, (&[], 0))
    }

    pub(super) fn with_checked(text: &'a str, checked: (&'a [Range<usize>], usize)) -> Self {
        Self {
            text,
            at: 0,
            checked,
            passed: Vec::new(),
            closers: Vec::new(),
        }
    }

    /// The first byte of the next value.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        self.at = after_space(self.text.as_bytes(), self.at);
        self.text.as_bytes().get(self.at).copied()
    }

    /// Passes over one value, and returns its text.
    pub fn skip(&mut self) -> Result<&'a str> {
        let is_container = matches!(self.peek(), Some(b'{' | b'['));
        let (start, (checked, offset)) = (self.at, self.checked);
        let find = || checked.binary_search_by_key(&(offset + start), |span| span.start);
        self.at = match is_container.then(find) {
            Some(Ok(found)) => start + checked[found].len(),
            _ => (self.after_value(start)).map_err(|(at, wanted)| self.expected_at(at, wanted))?,
        };
        Ok(&self.text[start..self.at])
    }

    /// The large containers that it has passed, in the order of their starts.
    pub(crate) fn into_outline(mut self) -> Outline {
        self.passed.sort_unstable_by_key(|span| span.start);
        self.passed.into()
    }

    /// Where the value that `read` consumes lies in the text.
    pub(crate) fn span(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Range<usize>> {
        self.peek();
        let start = self.at;
        read(self)?;
        Ok(start..self.at)
    }

    /// Passes over `null` if that is next.
    pub fn null(&mut self) -> bool {
        let found = self.peek() == Some(b'n') && self.text[self.at..].starts_with("null");
        self.at += if found { 4 } else { 0 };
        found
    }

    /// Hands over each member, repeats included. A value that `member` leaves alone is skipped.
    pub fn object(&mut self, mut member: impl FnMut(&str, &mut Self) -> Result<()>) -> Result<()> {
        self.container([b'{', b'}'], "an object", |cursor| {
            let key = cursor.string()?;
            cursor.take(b':', "`:`")?;
            cursor
                .visit(|value| member(&key, value))
                .map_err(|error| error.within(&key))
        })
    }

    /// Hands over each item. One that `item` leaves alone is skipped.
    pub fn array(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.container([b'[', b']'], "a list", |cursor| cursor.visit(&mut item))
    }

    /// Reads a string.
    pub fn string(&mut self) -> Result<Cow<'a, str>> {
        self.take(b'"', "a string")?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let stop = next_special(bytes, start);
        if bytes.get(stop) == Some(&b'"') {
            self.at = stop + 1;
            return Ok(self.text[start..stop].into());
        }
        self.at -= 1;
        self.decode::<String>().map(Cow::Owned)
    }

    /// Reads a string into `slot`. As in Go, `null` leaves the slot as it is.
    pub(crate) fn assign_text(&mut self, slot: &mut String) -> Result<()> {
        if !self.null() {
            *slot = self.string()?.into_owned();
        }
        Ok(())
    }

    /// Reads any value into `slot`. As in Go, `null` leaves the slot as it is.
    pub(crate) fn assign<T: Deserialize<'a>>(&mut self, slot: &mut T) -> Result<()> {
        if !self.null() {
            *slot = self.decode()?;
        }
        Ok(())
    }

    /// Reads any value through serde.
    pub(crate) fn decode<T: Deserialize<'a>>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(self.skip()?)?)
    }

    /// Fails unless the text ends here.
    pub fn end(&mut self) -> Result<()> {
        match self.peek() {
            None => Ok(()),
            Some(_) => Err(self.expected_at(self.at, "no trailing characters")),
        }
    }

    fn visit(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.span(read)?.is_empty() {
            self.skip()?;
        }
        Ok(())
    }

    fn container(
        &mut self,
        [opener, closer]: [u8; 2],
        what: &'static str,
        mut entry: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.take(opener, what)?;
        let start = self.at - 1;
        if self.peek() != Some(closer) {
            entry(self)?;
            while self.peek() == Some(b',') {
                self.at += 1;
                entry(self)?;
            }
        }
        self.take(closer, AFTER_ENTRY)?;
        note(&mut self.passed, start..self.at);
        Ok(())
    }

    fn after_value(&mut self, mut at: usize) -> Scanned {
        let (bytes, closers) = (self.text.as_bytes(), &mut self.closers);
        let mut starts = [0; OUTLINED_LEVELS];
        closers.clear();
        loop {
            match token(bytes, &mut at) {
                b'"' => at = after_string(bytes, at + 1)?,
                opener @ (b'{' | b'[') => {
                    if let Some(start) = starts.get_mut(closers.len()) {
                        *start = at;
                    }
                    // In ASCII each closing bracket comes two after its opening one.
                    let closer = opener + 2;
                    at += 1;
                    if token(bytes, &mut at) != closer {
                        closers.push(closer);
                        at = before_entry(bytes, at, closer)?;
                        continue;
                    }
                    at += 1;
                }
                _ => at = after_scalar(bytes, at).ok_or((at, "a value"))?,
            }
            loop {
                let Some(&closer) = closers.last() else {
                    return Ok(at);
                };
                match token(bytes, &mut at) {
                    b',' => break at = before_entry(bytes, at + 1, closer)?,
                    byte if byte == closer => (at, _) = (at + 1, closers.pop()),
                    _ => return Err((at, AFTER_ENTRY)),
                }
                if let Some(&start) = starts.get(closers.len()) {
                    note(&mut self.passed, start..at);
                }
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8, wanted: &'static str) -> Result<()> {
        if self.peek() != Some(byte) {
            return Err(self.expected_at(self.at, wanted));
        }
        self.at += 1;
        Ok(())
    }

    #[cold]
    fn expected_at(&self, at: usize, wanted: &str) -> JsonError {
        let before = &self.text.as_bytes()[..at.min(self.text.len())];
        let line = memchr::memchr_iter(b'\n', before).count() + 1;
        let column = before.len() - memchr::memrchr(b'\n', before).map_or(0, |at| at + 1) + 1;
        let ended = if at >= self.text.len() {
            ", found EOF"
        } else {
            ""
        };
        JsonError::Invalid(format!(
            "expected {wanted} at line {line} column {column}{ended}"
        ))
    }
}

const AFTER_ENTRY: &str = "`,` or a closing bracket";

#[inline]
fn note(passed: &mut Vec<Range<usize>>, container: Range<usize>) {
    if container.len() >= OUTLINED_BYTES * (1 + passed.len() / 16).pow(2) {
        passed.reserve(32_usize.saturating_sub(passed.len()));
        passed.push(container);
    }
}

/// In an object, passes over the key and the colon.
#[inline(always)]
fn before_entry(bytes: &[u8], mut at: usize, closer: u8) -> Scanned {
    if closer == b']' {
        return Ok(at);
    }
    if token(bytes, &mut at) != b'"' {
        return Err((at, "a string"));
    }
    at = after_string(bytes, at + 1)?;
    if token(bytes, &mut at) == b':' {
        Ok(at + 1)
    } else {
        Err((at, "`:`"))
    }
}

/// Moves to the next byte that is not white space and returns it, or 0 at the end.
#[inline(always)]
fn token(bytes: &[u8], at: &mut usize) -> u8 {
    match bytes.get(*at) {
        Some(&byte) if byte > b' ' => byte,
        _ => {
            *at = after_space(bytes, *at);
            bytes.get(*at).copied().unwrap_or(0)
        }
    }
}

#[inline]
fn after_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

/// `at` is just after the opening quote.
#[inline(always)]
fn after_string(bytes: &[u8], mut at: usize) -> Scanned {
    loop {
        at = next_special(bytes, at);
        match &bytes[at..] {
            [b'"', ..] => return Ok(at + 1),
            [
                b'\\',
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                ..,
            ] => at += 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|d| d.is_ascii_hexdigit()) => {
                at += 6
            }
            [b'\\', ..] => return Err((at, "a valid escape")),
            _ => return Err((at, "a closing quote")),
        }
    }
}

/// The next quote, backslash or control character, or the end. It looks at eight bytes at once.
#[inline(always)]
fn next_special(bytes: &[u8], mut at: usize) -> usize {
    const EACH: u64 = u64::from_le_bytes([1; 8]);
    while let Some(word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        // Subtracting sets a byte's top bit if the byte was below what is subtracted. Flipping
        // bit 1 turns a quote into a space, so one subtraction finds it with the control characters.
        let quote_or_control = (word ^ (EACH * 2)).wrapping_sub(EACH * 0x21);
        let backslash = (word ^ (EACH * u64::from(b'\\'))).wrapping_sub(EACH);
        let found = (quote_or_control | backslash) & !word & (EACH * 0x80);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..0x20);
    at + bytes[at..].iter().take_while(is_plain).count()
}

fn after_scalar(bytes: &[u8], mut at: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes
            .get(from..)?
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        (count > 0).then_some(from + count)
    };
    match bytes.get(at..)? {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => return Some(at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => return Some(at + 5),
        [b'-', ..] => at += 1,
        _ => {}
    }
    at = if bytes.get(at) == Some(&b'0') {
        at + 1
    } else {
        digits(at)?
    };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    match &bytes[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(at + 2),
        [b'e' | b'E', ..] => digits(at + 1),
        _ => Some(at),
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    fn walk(cursor: &mut Cursor<'_>) -> Result<()> {
        match cursor.peek() {
            Some(b'{') => cursor.object(|_, value| walk(value)),
            Some(b'[') => cursor.array(walk),
            _ => cursor.skip().map(drop),
        }
    }

    #[test]
    fn it_accepts_exactly_what_serde_json_accepts() {
        let valid = r#" {"a long key, with spaces!": [1, -0.5e+3, 20E1, true, false, null, {}, [ ], [[""]]],
            "é\n\u00e9\\": {"k": "a \" quote, #]} and \/ more than eight bytes"}} "#;
        let alphabet: Vec<char> = "{}[]\",:\\ \t\n\0\x1f\x7f!#0129-+.eEuné]".chars().collect();
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..30_000 {
            let mut text: Vec<char> = valid.chars().collect();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..text.len());
                let inserted = random.choice(&alphabet).copied().filter(|_| random.bool());
                text.splice(at..at + random.usize(..2), inserted);
            }
            text.truncate(text.len() - random.usize(..8) / 7 * random.usize(..text.len()));
            let text = String::from_iter(text);
            let wanted = serde_json::from_str::<IgnoredAny>(&text).is_ok();
            let [mut skipped, mut walked] = [Cursor::new(&text), Cursor::new(&text)];
            assert_eq!(
                skipped.skip().and_then(|_| skipped.end()).is_ok(),
                wanted,
                "{text}"
            );
            assert_eq!(
                walk(&mut walked).and_then(|()| walked.end()).is_ok(),
                wanted,
                "{text}"
            );
            accepted += usize::from(wanted);
        }
        assert!((5_000..25_000).contains(&accepted));
    }

    #[test]
    fn every_character_is_classed_rightly_at_every_offset() {
        for character in (0..=0x100).filter_map(char::from_u32) {
            for offset in 0..20 {
                let text = format!("{}{character}{}\"", "!".repeat(offset), " ".repeat(9));
                let wanted = text.find(|c| matches!(c, '"' | '\\' | ..'\x20'));
                assert_eq!(Some(next_special(text.as_bytes(), 0)), wanted);
            }
        }
    }
}
