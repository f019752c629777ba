//! Extracts the blocks of code from the manual. The command line's own tests include this file too.

use std::fs;
use std::path::Path;

pub struct Block {
    pub page: String,
    /// The language is empty for an indented block.
    pub language: String,
    pub text: String,
}

/// Returns the blocks of every page in `docs/` and of the README.
pub fn all() -> Vec<Block> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = files.map(|name| format!("docs/{}", name.display())).filter(|page| page.ends_with(".md"));
    let pages = pages.chain(["README.md".to_owned()]);
    pages.flat_map(|page| read(&page, &fs::read_to_string(root.join(&page)).unwrap())).collect()
}

fn read(page: &str, text: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut lines = text.lines().peekable();
    let mut follows_blank = true;
    while let Some(line) = lines.next() {
        let (language, body) = if let Some(language) = line.trim_start().strip_prefix("```") {
            assert!(!language.is_empty(), "{page} has a fence without a language");
            (language, Vec::from_iter(lines.by_ref().take_while(|line| line.trim() != "```")))
        } else if follows_blank && line.starts_with("    ") {
            let more = std::iter::from_fn(|| lines.next_if(|line| line.starts_with("    ")));
            ("", [line].into_iter().chain(more).map(|line| &line[4..]).collect())
        } else {
            follows_blank = line.is_empty();
            continue;
        };
        blocks.push(Block { page: page.to_owned(), language: language.to_owned(), text: body.join("\n") + "\n" });
    }
    blocks
}

impl Block {
    /// Returns the arguments of each call of `program`, as far as a shell would hand them to it.
    pub fn calls(&self, program: &str) -> Vec<Vec<String>> {
        if !["", "sh", "console", "ini"].contains(&self.language.as_str()) {
            return Vec::new();
        }
        let text = self.text.replace("\\\n", "");
        let is_command = |line: &&str| self.language != "console" || line.starts_with("$ ");
        let mut calls = Vec::new();
        for line in text.lines().filter(is_command) {
            let line = line.replace("ExecStart=/usr/local/bin/", "").replace("sudo -u orq-sql ", "");
            let line = line.split_once("=$(").map_or(&*line, |(_, inner)| inner.trim_end_matches(')'));
            let words = words(line);
            let may_begin = |at: usize| {
                at == 0 || ["$", "do", "until", "&&"].contains(&&*words[at - 1]) || words[at - 1].contains('=')
            };
            if let Some(at) = (0..words.len()).find(|&at| words[at] == program && may_begin(at)) {
                let is_operator = |word: &String| ["#", ">", "2>", "&", "&&", ";"].contains(&word.as_str());
                calls.push(words[at + 1..].iter().take_while(|word| !is_operator(word)).cloned().collect());
            }
        }
        calls
    }
}

/// Splits a line into words as a shell does, and removes their quotes.
fn words(line: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quote = None;
    for c in line.chars() {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, ' ') => words.push(String::new()),
            (None, ';') => words.extend([";".to_owned(), String::new()]),
            _ => words.last_mut().unwrap().push(c),
        }
    }
    words.into_iter().filter(|word| !word.is_empty()).collect()
}
