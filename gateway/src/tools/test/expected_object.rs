//! Compares the patched object with a case's `patched` file, or writes that file.

use std::fs;
use std::path::Path;

use admission_gateway_config::Problems;
use serde_json::Value;

use super::cases::Case;
use super::{CaseResult, Mismatch, Runner};
use crate::tools::manifests::documents::{Document, Documents};
use crate::tools::manifests::requests::RequestBuilder;
use crate::tools::review::diff;

impl Runner {
    pub(super) fn check_patched(
        &mut self,
        case: &Case,
        mut found: Value,
        updates: bool,
        builder: &mut RequestBuilder,
        result: &mut CaseResult,
        show: impl Fn(&str) -> String,
    ) -> Result<(), Problems> {
        let Some(name) = &case.expect.patched else {
            return Ok(());
        };
        let path = case.directory.join(name);
        let fail = |cause: String| Problems::from(case.origin.problem(cause));
        if found.is_null() {
            return Err(fail("a DELETE has no object to be `patched`".into()));
        }
        builder.make_comparable(&mut found).map_err(fail)?;
        let expected = match path.exists() {
            true => read(&path, builder),
            false => Err(fail(format!("there is no file {name}; --update writes it"))),
        };
        if expected.as_ref() != Ok(&found) {
            // A case that fails otherwise says nothing about the right object.
            let is_sound = result.mismatches.is_empty();
            if updates && is_sound && !self.is_protected(&path, case) {
                let written = write(&path, &found);
                written.map_err(|error| fail(format!("can't write {name}: {error}")))?;
                result.notes.push(format!("wrote {}", path.display()));
            } else if is_sound || expected.is_ok() {
                let diff = show(&diff(&expected?, &found).unwrap_or_default());
                let field = "patched";
                result.mismatches.push(Mismatch { field, diff });
                return Ok(());
            }
        }
        self.settled.extend(fs::canonicalize(path));
        Ok(())
    }

    /// A case that names its own input as `patched` says that the object must stay as it is.
    fn is_protected(&self, path: &Path, case: &Case) -> bool {
        let inputs = case.object.iter().chain(&case.old_object);
        let inputs = inputs.filter_map(|node| Some(case.directory.join(node.as_text()?)));
        let mut inputs = inputs.flat_map(fs::canonicalize);
        fs::canonicalize(path)
            .is_ok_and(|path| self.settled.contains(&path) || inputs.any(|input| input == path))
    }
}

/// The file's manifest, with what the case's own object was given, such as a namespace and defaults.
fn read(path: &Path, builder: &mut RequestBuilder) -> Result<Value, Problems> {
    let Ok([Document { origin, mut value }]) = <[_; 1]>::try_from(Documents::of_file(path)?.found)
    else {
        let cause = "it must hold exactly one manifest";
        return Err(Problems::of_file(&path.to_string_lossy(), None, cause));
    };
    let sent = builder.make_comparable(&mut value);
    sent.map_err(|cause| origin.problem(cause))?;
    Ok(value)
}

fn write(path: &Path, object: &Value) -> anyhow::Result<()> {
    let text = match path.extension().is_some_and(|ending| ending == "json") {
        true => format!("{object:#}\n"),
        false => serde_saphyr::to_string(object)?,
    };
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, text)?)
}
