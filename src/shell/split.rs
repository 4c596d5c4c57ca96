//! Splits a script into simple commands, without quotes, comments, redirections and here-documents.
//!
//! It accepts any text and takes linear time, since hooks run it on whatever an agent types.

use super::DEEPEST;

/// The words of one command, each with its byte offset in the script.
type Words = Vec<(usize, String)>;

pub fn simple_commands(script: &str) -> Vec<Words> {
    let mut reader =
        Reader { script, at: 0, depth: 0, documents: Vec::new(), commands: Vec::new() };
    reader.list(None);
    reader.commands
}

struct Reader<'a> {
    script: &'a str,
    at: usize,
    depth: usize,
    /// The delimiters of the here-documents that start after the current line.
    documents: Vec<String>,
    commands: Vec<Words>,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.script[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| self.at += c.len_utf8())
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest().starts_with(text);
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// Reads commands up to and including `end`.
    fn list(&mut self, end: Option<char>) {
        if self.depth == DEEPEST {
            return self.at = self.script.len();
        }
        self.depth += 1;
        let mut words = Words::new();
        while let Some(c) = self.peek() {
            match c {
                _ if Some(c) == end => break,
                _ if self.eat(" ") || self.eat("\t") || self.eat("\r") || self.eat("\\\n") => {}
                '#' => _ = self.take_while(|c| c != '\n'),
                '<' | '>' => self.redirection(end),
                '&' if self.rest().starts_with("&>") => self.at += 1,
                ';' | '&' | '|' | '\n' | '(' | ')' => {
                    self.at += 1;
                    self.commands.push(std::mem::take(&mut words));
                    match c {
                        '(' => self.list(Some(')')),
                        '\n' => self.skip_documents(),
                        _ => {}
                    }
                }
                _ => {
                    let (at, word) = (self.at, self.word(end));
                    let is_descriptor = matches!(self.peek(), Some('<' | '>'))
                        && word.chars().all(|c| c.is_ascii_digit());
                    if word.ends_with('=') && self.eat("(") {
                        // The items of an array.
                        self.take_while(|c| c != ')');
                        self.next();
                    } else if !is_descriptor {
                        words.push((at, word));
                    }
                }
            }
        }
        self.next();
        self.commands.push(words);
        self.depth -= 1;
    }

    fn redirection(&mut self, end: Option<char>) {
        let is_document = self.take_while(|c| "<>&|".contains(c)) == "<<";
        if self.eat("(") {
            return self.list(Some(')'));
        }
        self.eat("-");
        self.take_while(|c| c == ' ' || c == '\t');
        let target = self.word(end);
        self.documents.extend(is_document.then_some(target));
    }

    fn skip_documents(&mut self) {
        for last in std::mem::take(&mut self.documents) {
            loop {
                let line = self.take_while(|c| c != '\n');
                if self.next().is_none() || line.trim() == last {
                    break;
                }
            }
        }
    }

    fn word(&mut self, end: Option<char>) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        while let Some(c) = self.peek() {
            if !is_quoted && (" \t\r\n;&|()<>".contains(c) || Some(c) == end) {
                break;
            }
            self.next();
            match c {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => {
                    word += self.take_while(|c| c != '\'');
                    self.next();
                }
                '\\' if is_quoted && self.peek().is_some_and(|c| !"$`\"\\\n".contains(c)) => {
                    word.push(c)
                }
                '\\' => word.extend(self.next().filter(|c| *c != '\n')),
                '`' => self.list(Some('`')),
                // In arithmetic, `<<` opens no here-document.
                '$' if self.rest().starts_with("((") => {
                    let documents = self.documents.len();
                    self.next();
                    self.list(Some(')'));
                    self.documents.truncate(documents);
                }
                '$' if self.eat("(") => self.list(Some(')')),
                _ => word.push(c),
            }
        }
        word
    }
}
