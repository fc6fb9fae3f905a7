//! An exception's `message`.
//!
//! A `Regex` takes some 80 kB, and most are never tried. This keeps the text until one is, and then the smallest matcher.

use std::sync::OnceLock;

use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{Compiler, Config};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, Look};

const MAX_BYTES: usize = 10 << 20;

#[derive(Default)]
pub(crate) struct Pattern {
    written: String,
    matcher: OnceLock<Option<PikeVM>>,
}

impl Pattern {
    pub(crate) fn new(written: &str) -> anyhow::Result<Self> {
        compile(written)?;
        Ok(Self {
            written: written.into(),
            matcher: OnceLock::new(),
        })
    }

    /// Whether it matches the whole text.
    pub(crate) fn matches(&self, text: &str) -> bool {
        let matcher = self.matcher.get_or_init(|| compile(&self.written).ok());
        (matcher.as_ref()).is_some_and(|one| one.is_match(&mut one.create_cache(), text))
    }
}

fn compile(written: &str) -> anyhow::Result<PikeVM> {
    let mut parser = ParserBuilder::new().dot_matches_new_line(true).build();
    let parts = [
        Hir::look(Look::Start),
        parser.parse(written)?,
        Hir::look(Look::End),
    ];
    let automaton = Compiler::new()
        .configure(Config::new().nfa_size_limit(Some(MAX_BYTES)))
        .build_from_hir(&Hir::concat(parts.into()))?;
    Ok(PikeVM::new_from_nfa(automaton)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_the_whole_message_or_nothing() {
        let matches = |pattern, text| Pattern::new(pattern).unwrap().matches(text);
        assert!(matches(r"a|\w+ is root", "é is root") && matches("a.*", "a\nb"));
        assert!(!matches("a|b", "ab") && !matches("root", "root\n") && !matches("b", "ab"));
        assert!(Pattern::new("a)|(b").is_err() && Pattern::new(r"(\w{999}){999}").is_err());
    }
}
