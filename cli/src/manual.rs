//! Tests that the parser takes every command in the manual, and has help for every argument.

#[path = "../../tests/docs/blocks.rs"]
mod blocks;

use clap::{CommandFactory, Parser};

use crate::command::Cli;

/// Returns every reading of a synopsis with `[optional | parts]` and `(required | choices)`, up to its closing bracket.
fn readings(text: &mut std::str::Chars<'_>) -> Vec<String> {
    let mut finished = Vec::new();
    let mut current = vec![String::new()];
    while let Some(c) = text.next() {
        let endings = match c {
            ']' | ')' => break,
            '[' => readings(text).into_iter().chain([String::new()]).collect(),
            '(' => readings(text),
            '|' if text.as_str().starts_with(' ') => {
                finished.append(&mut current);
                current.push(String::new());
                continue;
            }
            _ => vec![c.to_string()],
        };
        current = current.iter().flat_map(|start| endings.iter().map(move |end| format!("{start}{end}"))).collect();
    }
    [finished, current].concat()
}

/// Returns a value that a placeholder could stand for.
fn sample(word: &str) -> &str {
    match word {
        "N" | "ROWS" | "SECONDS" => "3",
        "JOB" | "$id" => "0123456789abcdef",
        "LEVEL" => "info",
        "ROLES" => "owner",
        "SHELL" => "bash",
        "TABLE=N,..." | "TABLE=ROWS" => "staff=3",
        _ => word.split('|').next().unwrap(),
    }
}

/// Returns the command lines that a call stands for. A block without a language is a synopsis, which has several.
fn command_lines(block: &blocks::Block, call: Vec<String>) -> Vec<Vec<String>> {
    if !block.language.is_empty() {
        return vec![call];
    }
    let synopsis = call.join(" ").replace("]...", "]");
    let words = |reading: String| reading.split_whitespace().map(String::from).collect();
    readings(&mut synopsis.chars()).into_iter().map(words).collect()
}

#[test]
fn every_command_in_the_manual_parses() {
    let mut count = 0;
    for block in blocks::all() {
        for call in block.calls("orq-sql") {
            for words in command_lines(&block, call) {
                let words = Vec::from_iter(words.iter().filter(|word| *word != "OPTIONS").map(|word| sample(word)));
                if let Err(error) = Cli::try_parse_from(["orq-sql"].iter().chain(&words)) {
                    panic!("{}: {words:?}\n{error}", block.page);
                }
                count += 1;
            }
        }
    }
    assert!(count > 100, "{count}");
}

#[test]
fn every_command_and_argument_has_help() {
    let mut commands = vec![Cli::command()];
    commands[0].clone().debug_assert();
    while let Some(command) = commands.pop() {
        let helps = command.get_arguments().map(|argument| (argument.get_id().as_str(), argument.get_help()));
        for (name, help) in helps.chain([("the command", command.get_about())]) {
            assert!(help.is_some_and(|help| !help.to_string().ends_with('.')), "{}: {name}", command.get_name());
        }
        commands.extend(command.get_subcommands().cloned());
    }
}
