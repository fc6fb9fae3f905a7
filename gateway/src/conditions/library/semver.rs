//! Semantic versions.

use cel::{
    ExecutionError,
    common::{
        types::{BOOL_TYPE, CelBool, Kind, STRING_TYPE, Type},
        value::CowVal,
    },
};

use super::{
    Builder, argument, bool_result, failure, int_result,
    opaque::{Content, register_order},
    text,
};
use crate::conditions::shape::Shape::{self, Bool, Number};

/// Fields and variants are in order of precedence. Build metadata has none, and is dropped.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    numbers: [u64; 3],
    is_release: bool,
    prerelease: Vec<Identifier>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Content for Version {
    const TYPE: &'static Type = &Type::simple_type(Kind::Opaque, "kubernetes.Semver");
}

pub(super) fn register(library: &mut Builder) {
    for parameters in [&[&STRING_TYPE][..], &[&STRING_TYPE, &BOOL_TYPE]] {
        library.function("semver", parameters, Shape::of(Version::TYPE), |args| {
            read(&args)?.into_result()
        });
        library.function("isSemver", parameters, Bool, |args| {
            bool_result(read(&args).is_ok())
        });
    }
    let version = &[Version::TYPE];
    library.method("major", version, Number, |args| {
        int_result(Version::at(&args, 0)?.numbers[0] as i64)
    });
    library.method("minor", version, Number, |args| {
        int_result(Version::at(&args, 0)?.numbers[1] as i64)
    });
    library.method("patch", version, Number, |args| {
        int_result(Version::at(&args, 0)?.numbers[2] as i64)
    });
    register_order::<Version>(library);
}

fn read(args: &[CowVal<'_, '_>]) -> Result<Version, ExecutionError> {
    let written = text(args, 0)?;
    let version = match argument::<CelBool>(args, 1).is_ok_and(|lenient| *lenient.inner()) {
        true => parse(&normalize(written)),
        false => parse(written),
    };
    version.ok_or_else(|| failure("not a semantic version"))
}

/// Drops a `v` and leading zeros, and supplies a missing minor or patch number.
fn normalize(text: &str) -> String {
    let parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
    let unpadded = parts.map(|part| match part.trim_start_matches('0') {
        rest if part.len() > 1 && !rest.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("0{rest}")
        }
        rest if part.len() > 1 => rest.to_owned(),
        _ => part.to_owned(),
    });
    let mut parts: Vec<_> = unpadded.collect();
    if !parts.last().is_some_and(|last| last.contains(['+', '-'])) {
        parts.resize(3, "0".to_owned());
    }
    parts.join(".")
}

fn parse(text: &str) -> Option<Version> {
    let (text, build) = text.split_once('+').unwrap_or((text, "none"));
    let (core, prerelease) = text
        .split_once('-')
        .map_or((text, None), |(core, rest)| (core, Some(rest)));
    let numbers: Vec<_> = core.split('.').map(number).collect::<Option<_>>()?;
    let identifiers = prerelease
        .into_iter()
        .flat_map(|all| all.split('.'))
        .map(
            |part| match part.bytes().all(|byte| byte.is_ascii_digit()) {
                true => number(part).map(Identifier::Number),
                false => is_word(part).then(|| Identifier::Word(part.to_owned())),
            },
        );
    build.split('.').all(is_word).then_some(Version {
        numbers: numbers.try_into().ok()?,
        is_release: prerelease.is_none(),
        prerelease: identifiers.collect::<Option<_>>()?,
    })
}

fn number(text: &str) -> Option<u64> {
    text.parse()
        .ok()
        .filter(|number: &u64| number.to_string() == text)
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}
