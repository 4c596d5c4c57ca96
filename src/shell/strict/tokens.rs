//! A cursor over a script's tokens, which inserts text between them.

use anyhow::{Context, Result, ensure};
use brush_parser::ast::Program;
use brush_parser::{ParserOptions, SourceSpan, Token, parse_tokens, uncached_tokenize_str};

pub struct Tokens<'a> {
    script: &'a str,
    all: Vec<Token>,
    next: usize,
    /// Where the last token that was passed ends. The parser counts characters, not bytes.
    end: usize,
    insertions: Vec<(usize, String)>,
}

impl<'a> Tokens<'a> {
    pub fn parse(script: &'a str) -> Result<(Self, Program)> {
        // With extended globs, `!(a)` would be a word.
        let options = ParserOptions { enable_extended_globbing: false, ..Default::default() };
        let all = uncached_tokenize_str(&format!("{script}\n"), &options.tokenizer_options())?;
        let program = parse_tokens(&all, &options)?;
        Ok((Self { script, all, next: 0, end: 0, insertions: Vec::new() }, program))
    }

    pub fn texts(&self) -> Vec<&str> {
        self.all.iter().map(Token::to_str).collect()
    }

    pub fn position(&self) -> usize {
        self.next + 1
    }

    /// The line of the next token.
    pub fn line(&self) -> usize {
        1 + self.script.chars().take(self.start()).filter(|c| *c == '\n').count()
    }

    pub fn is_at(&self, text: &str) -> bool {
        self.all.get(self.next).is_some_and(|token| token.to_str() == text)
    }

    pub fn expect(&mut self, texts: &[&str]) -> Result<()> {
        let is_there = texts.iter().any(|text| self.is_at(text));
        ensure!(is_there, "expected `{}` on line {}", texts.join("` or `"), self.line());
        self.advance();
        Ok(())
    }

    pub fn skip_any(&mut self, texts: &[&str]) {
        while texts.iter().any(|text| self.is_at(text)) {
            self.advance();
        }
    }

    pub fn skip_separators(&mut self) {
        self.skip_any(&[";", "\n"]);
    }

    /// Passes one token such as `then` or `&&`, and the line breaks after it.
    pub fn skip_keyword(&mut self) {
        self.advance();
        self.skip_any(&["\n"]);
    }

    pub fn skip_function_name(&mut self) {
        self.skip_any(&["function"]);
        self.advance();
        if self.is_at("(") && self.all.get(self.next + 1).is_some_and(|it| it.to_str() == ")") {
            self.next += 2;
        }
        self.skip_any(&["\n"]);
    }

    pub fn skip_to(&mut self, text: &str) -> Result<()> {
        self.find(|token| token.to_str() == text)
    }

    pub fn skip_to_start_of(&mut self, span: &SourceSpan) -> Result<()> {
        self.find(|token| token.location().start.index == span.start.index)
    }

    pub fn skip_to_end_of(&mut self, span: &SourceSpan) -> Result<()> {
        self.find(|token| token.location().end.index == span.end.index)?;
        self.advance();
        Ok(())
    }

    /// Goes to the end of a command, which may hold `a=(1 2)` or `<(b)`.
    pub fn skip_words_and_redirections(&mut self) {
        const CLOSERS: [&str; 8] = ["}", "fi", "done", "esac", "then", "do", "else", "elif"];
        let (mut depth, mut has_passed_any) = (0, false);
        while let Some(token) = self.all.get(self.next) {
            match token {
                // These may follow a compound command directly.
                Token::Word(word, _) if !has_passed_any && CLOSERS.contains(&&**word) => break,
                Token::Word(..) => {}
                Token::Operator(operator, _) => match &**operator {
                    "(" => depth += 1,
                    ")" if depth > 0 => depth -= 1,
                    "<<" | "<<-" => {
                        // A here-document's body and delimiter are the next tokens, though they
                        // stand on later lines.
                        self.advance();
                        self.advance();
                        self.next += 2;
                        has_passed_any = true;
                        continue;
                    }
                    _ if depth > 0 || operator.contains(['<', '>']) => {}
                    _ => break,
                },
            }
            has_passed_any = true;
            self.advance();
        }
    }

    /// Inserts `text` before the next token.
    pub fn prepend(&mut self, text: impl Into<String>) {
        self.insertions.push((self.start(), text.into()));
    }

    /// Inserts `text` after the last token that was passed.
    pub fn append(&mut self, text: impl Into<String>) {
        self.insertions.push((self.end, text.into()));
    }

    /// The script with the insertions made, or `None` if there are none.
    pub fn edited(mut self) -> Option<String> {
        if self.insertions.is_empty() {
            return None;
        }
        self.insertions.sort_by_key(|(at, _)| *at);
        let (mut edited, mut rest, mut done) = (String::new(), self.script.chars(), 0);
        for (at, text) in self.insertions {
            edited.extend(rest.by_ref().take(at - done).chain(text.chars()));
            done = at;
        }
        Some(edited + rest.as_str())
    }

    /// After a continued line, the parser puts a token's start among the blanks before it.
    fn start(&self) -> usize {
        let from = self.all.get(self.next).map_or(self.end, |it| it.location().start.index);
        let rest: String = self.script.chars().skip(from).collect();
        let mut text = rest.trim_start_matches([' ', '\t', '\n']);
        while let Some(more) = text.strip_prefix("\\\n") {
            text = more.trim_start_matches([' ', '\t']);
        }
        from + rest.len() - text.len()
    }

    fn advance(&mut self) {
        if let Some(token) = self.all.get(self.next) {
            (self.end, self.next) = (token.location().end.index, self.next + 1);
        }
    }

    fn find(&mut self, is_wanted: impl Fn(&Token) -> bool) -> Result<()> {
        let distance = self.all.iter().skip(self.next).position(is_wanted);
        self.next += distance.with_context(|| format!("cannot follow line {}", self.line()))?;
        Ok(())
    }
}
