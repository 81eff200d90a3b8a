use std::fs;
use std::path::Path;

use crate::support::Folder;

/// The first word of each entry under the headings of a help text that `wanted` accepts.
fn entries(help: &str, wanted: fn(&str) -> bool) -> impl Iterator<Item = &str> {
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let lines =
        sections.filter(move |(heading, _)| wanted(heading)).flat_map(|(_, body)| body.lines());
    let starts = lines.filter(|line| !line.starts_with("       "));
    starts
        .filter_map(|line| line.split_whitespace().find(|word| !word.ends_with(',')))
        .map(|word| word.trim_end_matches('.'))
}

#[test]
fn every_command_has_an_example_and_is_in_the_manual_with_every_flag() {
    let page = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/commands.md");
    let (manual, folder) = (fs::read_to_string(page).unwrap(), Folder::new());
    let section = |command: &str| {
        let title = format!("{}\n", command.split_whitespace().nth(1).unwrap_or("Every command"));
        manual.split("\n## ").find(|section| section.starts_with(&title)).unwrap_or_default()
    };
    let (mut commands, mut flags) = (vec!["kimport".to_owned()], 0);
    while let Some(command) = commands.pop() {
        let help = folder.ok(&format!("{} -h", &command["kimport".len()..]));
        assert!(section(&command).contains(&command), "docs/commands.md lacks `{command}`");
        for flag in entries(&help, |_| true).filter(|word| word.starts_with("--")) {
            let is_in = |text: &str| {
                text.split(|c: char| !c.is_alphanumeric() && c != '-').any(|it| it == flag)
            };
            assert!(
                is_in(section(&command)) || is_in(section("")),
                "docs/commands.md lacks `{command} {flag}`"
            );
            flags += 1;
        }
        let known = commands.len();
        let below = entries(&help, |heading| heading == "Commands").filter(|name| *name != "help");
        commands.extend(below.map(|name| format!("{command} {name}")));
        assert!(commands.len() > known || help.contains("\nExample"), "`{command}` has no example");
    }
    assert!(flags > 100, "the help's layout has changed");
}
