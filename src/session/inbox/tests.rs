//! What typed answers mean.

use proptest::prelude::*;

use super::*;

fn item(kind: Kind, choices: &[&str]) -> Item {
    Item {
        id: "1".into(),
        session: SessionName::parse("cart").unwrap(),
        session_id: 1,
        kind,
        headline: String::new(),
        text: String::new(),
        choices: choices.iter().map(|it| it.to_string()).collect(),
        only_in_pane: false,
        is_from_hook: false,
        questions_left: 0,
        blocks_agent: true,
        since: Timestamp::UNIX_EPOCH,
    }
}

#[test]
fn typed_answers_mean_a_choice_or_words_or_are_refused() {
    let permission = item(Kind::Permission, &[ALLOW, DENY]);
    let (ready, plan) = (item(Kind::Ready, &[APPROVE]), item(Kind::Plan, &[ACCEPT]));
    let sizes = item(Kind::Question, &["2", "4", "Allow"]);
    let choice = |it: &str| Some(Response::Choice(it.into()));
    let words = |it: &str| Some(Response::Words(it.into()));
    for (item, typed, meant) in [
        (&permission, " Yes\r\n", choice(ALLOW)),
        (&permission, "2", choice(DENY)),
        (&permission, "Deny: use pnpm", words("use pnpm")),
        (&permission, "go ahead", None),
        (&permission, "approve", None),
        (&ready, "APPROVE", choice(APPROVE)),
        (&ready, "yes", None),
        (&ready, "approve it later", None),
        (&ready, "No new table", words("No new table")),
        (&item(Kind::Plan, &[ACCEPT, DENY]), "go ahead", None),
        (&plan, "y", choice(ACCEPT)),
        (&plan, "approve", None),
        (&sizes, "2", choice("2")),
        (&sizes, "3", choice("Allow")),
        (&sizes, "yes", words("yes")),
    ] {
        assert_eq!(item.read(typed).ok(), meant, "{typed:?} for {:?}", item.kind);
    }
}

const PARTS: &[&str] = &["allow", "approve", "deny", "yes", "no", "1", " ", ":", "é", "İ", "\n"];

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_a_whole_word_allows_or_lands(parts in prop::collection::vec(prop::sample::select(PARTS), 0..4)) {
        let typed = parts.concat();
        let means = |kind, choices, choice: &str| {
            item(kind, choices).read(&typed) == Ok(Response::Choice(choice.into()))
        };
        let is_one_of = |words: &[&str]| words.contains(&typed.trim());
        prop_assert_eq!(means(Kind::Permission, &[ALLOW, DENY], ALLOW), is_one_of(&[ALLOW, "yes", "1"]));
        prop_assert_eq!(means(Kind::Ready, &[APPROVE], APPROVE), is_one_of(&[APPROVE, "1"]));
    }
}
