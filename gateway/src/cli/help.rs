//! The first page of help, with the commands grouped by the manual's jobs.

use clap::Command;

const JOBS: [(&str, &[&str]); 7] = [
    ("Look at a cluster", &["inspect", "scan"]),
    ("Gate pull requests", &["check", "test", "review"]),
    ("Try and install", &["demo", "serve"]),
    ("Roll a policy out", &["import", "policies", "replay"]),
    ("Operate", &["dashboard", "decisions", "override"]),
    ("Write a backend", &["init", "test-backend"]),
    (
        "Plumbing",
        &[
            "registration",
            "verify",
            "example-backend",
            "schema",
            "completions",
        ],
    ),
];

/// clap has only one heading for all commands, so this writes their list into its template.
pub(super) fn grouped(program: Command) -> Command {
    let styles = program.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut page = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (job, names) in JOBS {
        page += &format!("{heading}{job}:{heading:#}\n");
        for name in names {
            let about = program.find_subcommand(name).and_then(Command::get_about);
            let about = about.cloned().unwrap_or_default();
            page += &format!("  {literal}{name:15}{literal:#}  {about}\n");
        }
        page += "\n";
    }
    page += &format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    program.help_template(page)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_under_one_job() {
        let program = crate::cli::Cli::command();
        let mut all = Vec::from_iter(program.get_subcommands().map(Command::get_name));
        let mut listed = JOBS.map(|(_, names)| names).concat();
        all.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, all);
    }
}
