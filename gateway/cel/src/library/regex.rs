//! `matches`, `find` and `findAll`, with Go's regular expression syntax.

mod search;

use std::sync::Arc;

use cel::common::{
    types::{INT_TYPE, Kind, STRING_TYPE, Type},
    value::CowVal,
};
use regex_syntax::hir::{Class, Hir, HirKind};

use self::search::{GaveUp, Searcher};
use super::{
    Builder, CallResult, bool_result, failure, hooks, limit,
    opaque::{Content, Opaque},
    text, text_list, text_result,
};
use crate::{
    budget::{INLINE_COST, spend},
    error::{self, CompileError, EvaluationError},
    meter::{about_to_allocate, stop},
    shape::Shape::{Bool, List, Number, Text, Unknown},
};

/// `\pL` parses to about 6 KiB.
const PARSED_BYTES_PER_BYTE: usize = 2 << 10;

/// Each can take milliseconds to compile.
const MAX_FOLDED_CLASSES: usize = 10;

/// A regular expression as a CEL value.
pub type Pattern = Opaque<Compiled>;

#[derive(Debug, Clone)]
pub struct Compiled(Arc<Searcher>);

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Content for Compiled {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "regex");
}

impl Pattern {
    /// About how many characters and ranges it has once its repetitions are written out. The memory
    /// and the time that compiling takes grow with this.
    pub fn expanded_size(source: &str) -> usize {
        fn size(node: &Hir) -> usize {
            let inner = node
                .kind()
                .subs()
                .iter()
                .map(size)
                .fold(0, usize::saturating_add);
            match node.kind() {
                HirKind::Literal(text) => text.0.len(),
                HirKind::Class(Class::Unicode(class)) => class.ranges().len(),
                HirKind::Repetition(times) => {
                    inner.saturating_mul(times.max.unwrap_or(times.min).max(1) as usize)
                }
                _ => inner.max(1),
            }
        }
        match folded_classes(source) {
            ..=MAX_FOLDED_CLASSES => {
                let parsed = regex_syntax::parse(&translate(source));
                parsed
                    .map_or(0, |parsed| size(&parsed))
                    .saturating_add(1000 * folded_classes(source))
            }
            _ => usize::MAX,
        }
    }

    pub(crate) fn literal(source: &str) -> Result<Self, CompileError> {
        compile(source).map(Opaque).ok_or_else(|| {
            // Only the parser's own error has the reason apart from a drawing of the place.
            let reason = match regex_syntax::parse(&translate(source)) {
                Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
                Err(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
                _ => {
                    let why =
                        format!("the regular expression {source:?} is too large for the gateway");
                    return CompileError::new(error::Kind::ApiServerOnly, why);
                }
            };
            CompileError::invalid(format!("invalid regular expression {source:?}: {reason}"))
        })
    }
}

pub(super) fn register(library: &mut Builder) {
    library.declare("find", true, &[Text, Text], Text);
    library.declare("findAll", true, &[Text, Text], List);
    library.declare("findAll", true, &[Text, Text, Number], List);
    library.function(hooks::PATTERN, &[&STRING_TYPE], Unknown, |args| {
        // Compiling can take milliseconds, which is too long for an async worker.
        spend(INLINE_COST + 1)?;
        let source = text(&args, 0)?;
        // The compiler can't be stopped, and a few bytes of a pattern can stand for a large class.
        about_to_allocate(source.len() * PARSED_BYTES_PER_BYTE);
        if folded_classes(source) > MAX_FOLDED_CLASSES {
            stop(EvaluationError::TooLarge);
        }
        let compiled = compile(source).ok_or_else(|| failure("invalid regular expression"));
        compiled?.into_result()
    });
    let search = [&STRING_TYPE, Compiled::TYPE, &INT_TYPE];
    library.method("@matches", &search[..2], Bool, |args| {
        let searcher = &Compiled::at(&args, 1)?.0;
        let found = searcher.search(text(&args, 0)?, |search| search.is_match());
        bool_result(found.map_err(gave_up)?)
    });
    library.method("@find", &search[..2], Text, |args| {
        text_result(matches(&args, 1)?.pop().unwrap_or_default())
    });
    library.method("@findAll", &search[..2], List, find_all);
    library.method("@findAll", &search, List, find_all);
}

fn find_all<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> CallResult<'b, 'v> {
    let found = matches(&args, limit(&args, 2))?;
    spend(found.len())?;
    Ok(CowVal::owned(text_list(found)))
}

fn matches(args: &[CowVal<'_, '_>], most: usize) -> Result<Vec<String>, cel::ExecutionError> {
    let (searcher, mut found) = (&Compiled::at(args, 1)?.0, Vec::new());
    let collect = |one: &str| {
        found.extend((most > 0).then(|| one.to_owned()));
        found.len() < most
    };
    (searcher.search(text(args, 0)?, |search| search.each(collect))).map_err(gave_up)?;
    Ok(found)
}

/// At least the number of wide classes whose letter case is to be ignored. That is worked out for each
/// of their characters in turn.
fn folded_classes(source: &str) -> usize {
    let mut groups = source.split("(?").skip(1);
    if !groups.any(|rest| {
        rest.chars()
            .take_while(char::is_ascii_alphabetic)
            .any(|flag| flag == 'i')
    }) {
        return 0;
    }
    let openings = [
        r"\p", r"\P", r"\D", r"\S", r"\W", r"\x{", r"\u", r"\U", "[:^",
    ];
    let named: usize = openings
        .iter()
        .map(|opening| source.matches(opening).count())
        .sum();
    named
        + source
            .split('-')
            .skip(1)
            .filter(|rest| rest.starts_with(|end: char| !end.is_ascii()))
            .count()
}

fn gave_up(_: GaveUp) -> cel::ExecutionError {
    failure("the search gave up")
}

fn compile(source: &str) -> Option<Compiled> {
    Some(Compiled(Arc::new(Searcher::new(&translate(source)).ok()?)))
}

/// Respells what the two dialects read differently. In Go `\d`, `\s`, `\w` and `\b` are ASCII,
/// `\Q...\E` quotes, a stray brace is literal, and classes neither nest nor have set operators.
fn translate(source: &str) -> String {
    let mut output = String::new();
    let mut rest = source;
    // Where in the output the open class's first member goes.
    let mut class_start = None;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match (first, class_start) {
            ('\\', _) => length = translate_escape(rest, &mut output),
            ('[', None) => {
                length += usize::from(rest.starts_with("[^"));
                output.push_str(&rest[..length]);
                class_start = Some(output.len());
            }
            ('[', Some(_)) if rest.starts_with("[:") && rest.contains(":]") => {
                length = rest.find(":]").map_or(length, |end| end + 2);
                output.push_str(&rest[..length]);
            }
            (']', Some(start)) if start < output.len() => {
                output.push(']');
                class_start = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => output.extend(['\\', first]),
            ('-', Some(start)) if start == output.len() || output.ends_with('-') => {
                output.push_str(r"\x2d");
            }
            ('{', None) if !starts_with_repetition(rest) => output.push_str(r"\{"),
            _ => output.push(first),
        }
        rest = &rest[length..];
    }
    output
}

/// Translates the escape that starts `rest`, and returns its length.
fn translate_escape(rest: &str, output: &mut String) -> usize {
    let letter = rest[1..].chars().next();
    let mut length = 1 + letter.map_or(0, char::len_utf8);
    match letter {
        Some('d') => output.push_str("[0-9]"),
        Some('D') => output.push_str("[^0-9]"),
        Some('w') => output.push_str("[0-9A-Za-z_]"),
        Some('W') => output.push_str("[^0-9A-Za-z_]"),
        Some('s') => output.push_str(r"[\t\n\f\r ]"),
        Some('S') => output.push_str(r"[^\t\n\f\r ]"),
        Some('b') => output.push_str(r"(?-u:\b)"),
        Some('B') => output.push_str(r"(?-u:\B)"),
        Some(bracket @ ('<' | '>')) => output.push(bracket),
        Some('Q') => {
            let quoted = rest[2..].split(r"\E").next().unwrap_or_default();
            output.push_str(&regex::escape(quoted));
            length = rest.len().min(quoted.len() + 4);
        }
        Some('p' | 'P' | 'x') if rest[2..].starts_with('{') => {
            length = rest.find('}').map_or(rest.len(), |end| end + 1);
            output.push_str(&rest[..length]);
        }
        _ => output.push_str(&rest[..length]),
    }
    length
}

fn starts_with_repetition(rest: &str) -> bool {
    let after = rest[1..].trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    rest[1..].starts_with(|c: char| c.is_ascii_digit()) && after.starts_with('}')
}
