//! Themes, `NO_COLOR` and ASCII mode.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use spinney::session::texts::DraftKind;

use super::expected::{await_snapshot, trimmed};
use super::stage::{Stage, busy_day};
use super::{PARROT, press, start};
use crate::support::terminal::Terminal;
use crate::support::{Repo, write};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn themes() -> Vec<(String, toml::Table)> {
    let read = |path: PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        (name, fs::read_to_string(path).unwrap().parse().unwrap())
    };
    files_in("themes".as_ref()).into_iter().map(read).collect()
}

fn open(stage: &Stage, config: &str, variables: &[(&str, &str)]) -> Terminal {
    write(&stage.repo.root.join("home/.config/spinney/config.toml"), config);
    let ui = Terminal::spawn(stage.repo.spinney(&[]).envs(variables.iter().copied()), 80, 24);
    ui.wait_for("1 ready");
    ui
}

fn open_review(stage: &Stage, config: &str, variables: &[(&str, &str)]) -> Terminal {
    let ui = open(stage, config, variables);
    press(&ui, "2d", "The agent says");
    press(&ui, "]", "1/2 src/login.js");
    ui
}

/// Each style in the panel of a review, with the text that has it.
fn styles_of_review(ui: &Terminal) -> String {
    let places = (1..23).flat_map(|row| (0..80).map(move |column| (row, column)));
    let cells: Vec<vt100::Cell> = ui.inspect(|screen| {
        places.map(|(row, column)| screen.cell(row, column).unwrap().clone()).collect()
    });
    let colour = |colour| match colour {
        vt100::Color::Default => "default".to_owned(),
        vt100::Color::Idx(index) => index.to_string(),
        vt100::Color::Rgb(r, g, b) => format!("#{r:02x}{g:02x}{b:02x}"),
    };
    let style = |cell: &vt100::Cell| {
        let marks = [
            (cell.bold(), " bold"),
            (cell.dim(), " dim"),
            (cell.italic(), " italic"),
            (cell.inverse(), " reverse"),
        ];
        let marks: String = marks.into_iter().filter_map(|(on, mark)| on.then_some(mark)).collect();
        format!("{} on {}{marks}", colour(cell.fgcolor()), colour(cell.bgcolor()))
    };
    let mut texts = BTreeMap::<String, Vec<String>>::new();
    for run in cells.chunk_by(|a, b| style(a) == style(b)) {
        // A blank cell has a space only if something else was there before.
        let text: String = run.iter().map(|cell| format!("{:1}", cell.contents())).collect();
        let words = text.split([' ', '─', '│']).filter(|word| !word.is_empty());
        texts.entry(style(&run[0])).or_default().extend(words.map(str::to_owned));
    }
    let line = |(style, words): (&String, &Vec<String>)| format!("{style}: {}", words.join(" "));
    texts.iter().map(|entry| line(entry).trim_end().to_owned() + "\n").collect()
}

#[test]
fn every_theme_styles_a_review() {
    for (name, _) in themes() {
        let stage = Stage::new(busy_day());
        let ui = open_review(&stage, &format!("theme = '{name}'"), &[]);
        await_snapshot!(name, styles_of_review(&ui));
    }
}

#[test]
fn without_colour_changed_words_still_stand_out() {
    let stage = Stage::new(busy_day());
    let ui = open_review(&stage, "theme = 'tokyo-night'", &[("NO_COLOR", "1")]);
    await_snapshot!("no_color", styles_of_review(&ui));
    let styles = styles_of_review(&ui);
    assert!(styles.lines().all(|line| line.starts_with("default on default")), "{styles}");
    assert!(styles.lines().any(|line| line.contains("reverse:") && line.contains("401")));
}

#[test]
fn without_colour_a_match_in_history_is_reversed() {
    let repo = Repo::with_agent(PARROT, "", "");
    start(&repo, "chat", "working");
    let ui = Terminal::spawn(repo.spinney(&[]).env("NO_COLOR", "1"), 80, 24);
    ui.wait_for("listening");
    press(&ui, "h", "/ search");
    press(&ui, "/listen\r", "n older");
    let marked = ui.inspect(|screen| -> String {
        let places = (0..24).flat_map(|row| (0..80).map(move |column| (row, column)));
        let cells = places.filter_map(|(row, column)| screen.cell(row, column));
        let is_match = |cell: &&vt100::Cell| {
            cell.underline() && cell.inverse() && cell.bgcolor() == vt100::Color::Default
        };
        cells.filter(is_match).map(vt100::Cell::contents).collect()
    });
    assert_eq!(marked, "listen");
}

/// As WCAG 2 defines it.
fn contrast(a: &str, b: &str) -> f64 {
    let luminance = |colour: &str| -> f64 {
        let linear = |byte: u8| match f64::from(byte) / 255.0 {
            dark if dark <= 0.04045 => dark / 12.92,
            light => ((light + 0.055) / 1.055).powf(2.4),
        };
        let channels = hex::decode(&colour[1..]).unwrap().into_iter().map(linear);
        channels.zip([0.2126, 0.7152, 0.0722]).map(|(channel, weight)| channel * weight).sum()
    };
    let (a, b) = (luminance(a) + 0.05, luminance(b) + 0.05);
    a.max(b) / a.min(b)
}

#[test]
fn text_is_readable_on_every_background_of_its_theme() {
    assert!((contrast("#767676", "#ffffff") - 4.54).abs() < 0.01);
    for (name, roles) in themes().into_iter().filter(|(name, _)| name != "default") {
        let colour = |role: &str, side: &str| roles[role].get(side).and_then(|it| it.as_str());
        for role in roles.keys().filter(|role| *role != "border") {
            let Some(text) = colour(role, "fg") else { continue };
            let least = match &**role {
                _ if name == "high-contrast" => 7.0,
                "text" | "muted" | "unchanged" | "comment" | "added_word" | "removed_word" => 4.5,
                _ => 3.0,
            };
            for under in ["text", "selected", "added_line", "removed_line"] {
                let ratio = contrast(text, colour(role, "bg").or(colour(under, "bg")).unwrap());
                assert!(ratio >= least, "{name}: {role} on {under} has {ratio:.2}");
            }
        }
    }
}

#[test]
fn ascii_mode_changes_spinneys_glyphs_and_not_the_users_text() {
    const TITLE: &str = "é ✔ → │ …";
    let mut day = busy_day();
    day.sessions[3].doing = Some(TITLE.into());
    day.sessions[2].title = "Fix login".into();
    let stage = Stage::new(day);
    let ui = open(&stage, "ascii = true", &[]);
    ui.wait_for(TITLE);
    await_snapshot!("ascii_80x24", trimmed(&ui));
    let screens = [
        ("review", "2d", "The agent says"),
        ("diff", "]", "1/2 src/login.js"),
        ("approve", "a", "Land 51"),
        ("issues", "\x03qn", "Receipts show only"),
        ("help", "\x03?", "Keys"),
    ];
    stage.change(|day| day.sessions[3].doing = None);
    for (name, keys, sign) in screens {
        press(&ui, keys, sign);
        await_snapshot!(format!("ascii_{name}_80x24"), trimmed(&ui));
        assert!(ui.screen().is_ascii(), "{}", ui.screen());
    }
}

#[test]
fn ascii_mode_follows_the_terminal_unless_it_is_set() {
    for (config, variable, is_ascii) in [
        ("", ("TERM", "linux"), true),
        ("", ("LC_ALL", "C"), true),
        ("", ("LANG", "de_DE.ISO-8859-1"), true),
        ("", ("LANG", "de_DE.utf8@euro"), false),
        ("", ("LANG", ""), false),
        ("ascii = false", ("TERM", "linux"), false),
    ] {
        let stage = Stage::new(busy_day());
        open(&stage, config, &[variable]).wait_for(if is_ascii {
            "+ 51-rate"
        } else {
            "✔ 51-rate"
        });
    }
}

#[test]
fn what_draws_or_prints_takes_its_glyphs_from_one_place() {
    let mut strays = Vec::new();
    for path in ["src/tui", "src/cli", "src/pane"].iter().flat_map(|it| files_in(it.as_ref())) {
        let source = fs::read_to_string(&path).unwrap();
        let code = source.lines().take_while(|line| *line != "#[cfg(test)]");
        let found = code.filter(|line| !line.is_ascii() && !line.trim_start().starts_with("//"));
        strays.extend(found.map(|line| format!("{}: {}", path.display(), line.trim())));
    }
    assert!(strays.is_empty(), "use src/glyph.rs for:\n{}", strays.join("\n"));
}

#[test]
fn an_approval_with_every_text_fits_a_small_terminal() {
    let stage = Stage::new(busy_day());
    stage.hold_review();
    let ui = open(&stage, "", &[]);
    let text =
        |kind: DraftKind| format!("{} begins here.\n\n{}", kind.heading(), "More. ".repeat(40));
    let texts = BTreeMap::from(DraftKind::ALL.map(|kind| (kind, text(kind))));
    stage.change(|day| day.sessions[1].texts = texts.clone());
    ui.type_text("2a");
    stage.finish_review(|review| {
        review.commit_message = text(DraftKind::CommitMessage);
        review.default_message = review.commit_message.clone();
        review.session.texts = texts;
    });
    DraftKind::ALL.iter().for_each(|kind| ui.wait_for(&format!("{} begins", kind.heading())));
    await_snapshot!("approve_texts_80x24", trimmed(&ui));
}
