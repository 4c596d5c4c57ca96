//! Seeded edits of real samples. `PROPTEST_CASES` says how many each parser gets.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const QUICK: u32 = 64;
/// What tends to trip a parser, apart by spaces.
const TOKENS: &str = "\n \r\n \r \t \0 \x1b \x1b[ é 日 \u{301} \u{feff} \u{a0} \" ' ` \\ ( ) [ ] { } < > \
    & * / - : ; , # = $ 0 -1 1e999 4294967296 18446744073709551615 99999999999999999999999 null";

#[derive(Clone, Debug)]
enum Edit {
    Delete,
    Truncate,
    Byte(u8),
    Replace(&'static str),
    /// The next number.
    Number(&'static str),
    /// Many times make deep nesting and long lines.
    Repeat(usize),
    /// With the end of another sample.
    Splice(Index),
}

fn edit() -> impl Strategy<Value = (Edit, Index, usize)> {
    let tokens = || select(TOKENS.split(' ').chain([" "]).collect::<Vec<_>>());
    let kind = prop_oneof![
        3 => Just(Edit::Delete),
        1 => Just(Edit::Truncate),
        1 => any::<u8>().prop_map(Edit::Byte),
        4 => tokens().prop_map(Edit::Replace),
        2 => select(&["0", "4294967295", "18446744073709551615", "99999999999999999999"][..])
            .prop_map(Edit::Number),
        3 => select(&[2, 3, 40, 1000][..]).prop_map(Edit::Repeat),
        1 => any::<Index>().prop_map(Edit::Splice),
    ];
    (kind, any::<Index>(), prop_oneof![0..3usize, 0..40usize])
}

fn apply(bytes: &mut Vec<u8>, (edit, at, length): (Edit, Index, usize), samples: &[Vec<u8>]) {
    let start = at.index(bytes.len() + 1);
    let piece = start..bytes.len().min(start + length);
    let (range, new) = match edit {
        Edit::Delete => (piece, Vec::new()),
        Edit::Truncate => (start..bytes.len(), Vec::new()),
        Edit::Byte(byte) => (start..bytes.len().min(start + 1), vec![byte]),
        Edit::Replace(token) => (piece, token.into()),
        Edit::Number(number) => {
            let start = start + bytes[start..].iter().take_while(|it| !it.is_ascii_digit()).count();
            let digits = bytes[start..].iter().take_while(|it| it.is_ascii_digit()).count();
            (start..start + digits, number.into())
        }
        Edit::Repeat(times) => (piece.clone(), bytes[piece].repeat(times)),
        Edit::Splice(which) => {
            let other = which.get(samples);
            (start..bytes.len(), other[at.index(other.len() + 1)..].into())
        }
    };
    bytes.splice(range, new);
}

pub fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").map_or(QUICK, |cases| cases.parse().unwrap())
}

/// Gives `check` the samples, and then `cases` edited ones.
pub fn fuzz(cases: u32, samples: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    let samples: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().into()).collect();
    samples.iter().for_each(|sample| check(sample));
    let seed = RngSeed::Fixed(1);
    let config = Config { cases, rng_seed: seed, failure_persistence: None, ..Config::default() };
    let mutant = |(which, edits): (Index, Vec<_>)| {
        let mut bytes = which.get(&samples).clone();
        edits.into_iter().for_each(|edit| apply(&mut bytes, edit, &samples));
        bytes
    };
    let recipes = (any::<Index>(), prop::collection::vec(edit(), 1..5));
    let outcome = TestRunner::new(config).run(&recipes, |recipe| {
        check(&mutant(recipe));
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(why, recipe)) = &outcome {
        panic!("{why}\nfor: {}", mutant(recipe.clone()).escape_ascii());
    }
    outcome.unwrap();
}

/// `piece` over and over, enough that a recursive parser would overflow the stack, and that one
/// whose time is quadratic would not finish.
pub fn flood(piece: &str) -> String {
    piece.repeat(400_000 / piece.len())
}
