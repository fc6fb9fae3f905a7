//! Semantic versions.

use cel::{
    ExecutionError,
    common::{
        types::{BOOL_TYPE, CelBool, Kind, STRING_TYPE, Type},
        value::CowVal,
    },
};
use semver::{BuildMetadata, Version};

use super::{
    Builder, argument, bool_result, failure, int_result,
    opaque::{Content, methods, register_order},
    text,
};
use crate::shape::Shape::{self, Bool, Number};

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
    methods! { library, version: Version,
        "major": Number => int_result(version.major as i64),
        "minor": Number => int_result(version.minor as i64),
        "patch": Number => int_result(version.patch as i64),
    }
    register_order::<Version>(library);
}

fn read(args: &[CowVal<'_, '_>]) -> Result<Version, ExecutionError> {
    let written = text(args, 0)?;
    let version = match argument::<CelBool>(args, 1).is_ok_and(|lenient| *lenient.inner()) {
        true => Version::parse(&normalize(written)),
        false => Version::parse(written),
    };
    // Kubernetes refuses a number over 64 bits in a prerelease, and this crate does not.
    let overflows = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit()) && part.parse::<u64>().is_err()
    };
    let version = version.ok().filter(|v| !v.pre.split('.').any(overflows));
    let mut version = version.ok_or_else(|| failure("not a semantic version"))?;
    // Kubernetes ignores build metadata when it compares versions, and this crate does not.
    version.build = BuildMetadata::EMPTY;
    Ok(version)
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
