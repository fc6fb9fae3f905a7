//! The project's own files, so that tests can run the manual's examples.

use std::fs;
use std::path::Path;

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The text of a file such as `docs/backends.md`, or of a section such as `docs/backends.md#start`.
pub fn read(place: &str) -> String {
    let (path, anchor) = place.split_once('#').unwrap_or((place, ""));
    let text = fs::read_to_string(repository().join(path));
    let text = text.unwrap_or_else(|error| panic!("{path}: {error}"));
    match anchor {
        "" => text,
        _ => section(&text, anchor).unwrap_or_else(|| panic!("there is no {place}")),
    }
}

/// What stands under a heading, with its subsections.
fn section(markdown: &str, anchor: &str) -> Option<String> {
    let level = |line: &str| line.find(' ').filter(|_| line.starts_with("##"));
    let mut lines = markdown.split_inclusive('\n');
    let own = level(lines.find(|line| level(line).is_some() && anchor_of(line) == anchor)?);
    let inside = lines.take_while(|line| level(line).is_none() || level(line) > own);
    Some(inside.collect())
}

/// What GitHub calls a heading in a link.
fn anchor_of(heading: &str) -> String {
    let title = heading
        .trim_start_matches(['#', ' '])
        .to_lowercase()
        .replace(' ', "-");
    title.replace(
        |letter: char| !letter.is_alphanumeric() && letter != '-',
        "",
    )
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

/// The [`code_blocks`] of a page or a section that [`read`] takes.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    code_blocks(&read(page), language)
}

/// The first block of a language under a heading of the pages on running the gateway in a cluster.
pub fn task_example(heading: &str, language: &str) -> String {
    let pages = ["installing", "runbook"];
    let text = pages.map(|page| read(&format!("docs/{page}.md"))).concat();
    code_blocks(&section(&text, &anchor_of(heading)).unwrap(), language).remove(0)
}
