//! JSON Pointers with wildcards.

use std::fmt;
use std::str::FromStr;

use crate::units::written_as_text;

const MAX_STEPS: usize = 32;

/// The unescaped steps of a JSON Pointer, where `*` stands for any key or index.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pointer(pub Vec<String>);

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(steps) = text.strip_prefix('/') else {
            return Err(format!(
                "{text:?} is not a JSON Pointer, which starts with a slash: /object/spec"
            ));
        };
        let steps: Vec<_> = steps.split('/').map(unescape).collect::<Result<_, _>>()?;
        if steps.len() > MAX_STEPS {
            return Err(format!("a pointer has at most {MAX_STEPS} steps"));
        }
        Ok(Self(steps))
    }
}

fn unescape(step: &str) -> Result<String, String> {
    if step.is_empty() {
        Err("the pointer has an empty step; remove the extra slash".into())
    } else if step.ends_with("[*]") || step.ends_with("[]") {
        Err(format!("{step:?}: list items are a step: containers/*"))
    } else if step.split('~').skip(1).any(|s| !s.starts_with(['0', '1'])) {
        Err(format!("{step:?}: write `~` as ~0 and `/` as ~1"))
    } else {
        Ok(step.replace("~1", "/").replace("~0", "~"))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|step| write!(f, "/{}", step.replace('~', "~0").replace('/', "~1")))
    }
}

written_as_text!(Pointer, {
    "description": "A JSON Pointer, with * for any key or index.",
    "type": "string",
    "pattern": "^/",
});
