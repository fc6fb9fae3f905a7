//! The project's own files, so that tests can run the manual's examples.

use std::fs;
use std::path::Path;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The text of a file such as `docs/backends.md`.
pub fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The code blocks of one language in some Markdown, of which there must be one.
pub fn code_blocks(markdown: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    let blocks: Vec<_> = (markdown.split(&fence).skip(1))
        .map(|rest| rest.split_once("```").unwrap().0.to_owned())
        .collect();
    assert!(!blocks.is_empty(), "no {language} block");
    blocks
}

/// The [`code_blocks`] of a page such as `docs/backends.md`.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    code_blocks(&read(page), language)
}

/// The first block of a language under a heading of the pages on running the gateway in a cluster.
pub fn task_example(heading: &str, language: &str) -> String {
    let pages = ["installing", "certificates", "runbook"];
    let text = pages.map(|page| read(&format!("docs/{page}.md"))).concat();
    let (_, section) = text.split_once(&format!("# {heading}\n")).unwrap();
    code_blocks(section.split("\n##").next().unwrap(), language).remove(0)
}
