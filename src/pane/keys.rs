//! Turns the user's input into the bytes that the pane's program asked for.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use terminput::{Encoding, KittyFlags};

use crate::protocol::pane::{Input, Intent, Modes, Mouse};

const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
const ALT: KeyModifiers = KeyModifiers::ALT;
const SHIFT: KeyModifiers = KeyModifiers::SHIFT;
const KITTY_DISAMBIGUATE: u8 = 1;
const KITTY_ALL_KEYS: u8 = 8;

/// Ctrl+Q, the only key that a pane does not get.
pub fn is_leave_key(key: &KeyEvent) -> bool {
    matches!(key.code, KeyCode::Char('q' | 'Q'))
        && key.modifiers == CONTROL
        && key.kind != KeyEventKind::Release
}

/// `None` if the program does not want this event.
pub fn encode(event: &Event, modes: Modes) -> Option<Input> {
    let other = |bytes: Vec<u8>| Input { bytes, intent: Intent::Other };
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => {
            let key = normalise(key);
            let bytes = key_bytes(key, modes)?;
            let intent = if bytes == b"\r" { Intent::Submit } else { intent(key) };
            Some(Input { bytes, intent })
        }
        Event::Paste(text) => Some(paste(text, modes)),
        Event::Mouse(mouse) => mouse_bytes(*mouse, modes).map(other),
        Event::FocusGained | Event::FocusLost if modes.focus => {
            encode_with_terminput(event.clone(), Encoding::Xterm).map(other)
        }
        _ => None,
    }
}

/// One name for each key, whichever protocol the user's terminal speaks.
fn normalise(key: &KeyEvent) -> KeyEvent {
    match true_code(key) {
        KeyCode::BackTab => KeyEvent::new(KeyCode::Tab, key.modifiers | SHIFT),
        code => KeyEvent::new(code, key.modifiers),
    }
}

/// Without the kitty protocol, Ctrl+] arrives as Ctrl+5, and so on.
pub fn true_code(key: &KeyEvent) -> KeyCode {
    match key.code {
        KeyCode::Char(digit @ '4'..='7') if key.modifiers.contains(CONTROL) => {
            KeyCode::Char((digit as u8 - b'4' + b'\\').into())
        }
        code => code,
    }
}

fn key_bytes(key: KeyEvent, modes: Modes) -> Option<Vec<u8>> {
    let is_text = (key.modifiers - SHIFT).is_empty();
    let needs_kitty = match key.code {
        KeyCode::Esc => true,
        KeyCode::Char(_) => !is_text,
        KeyCode::Enter | KeyCode::Tab | KeyCode::Backspace => {
            !key.modifiers.is_empty() || modes.kitty & KITTY_ALL_KEYS != 0
        }
        _ => false,
    };
    if needs_kitty && modes.kitty & (KITTY_DISAMBIGUATE | KITTY_ALL_KEYS) != 0 {
        // terminput numbers the flags from 2.
        let flags = KittyFlags::from_bits_truncate(modes.kitty << 1);
        return encode_with_terminput(Event::Key(key), Encoding::Kitty(flags));
    }
    if !(key.modifiers - SHIFT - CONTROL - ALT).is_empty() {
        return None;
    }
    if let KeyCode::Char(c) = key.code {
        // terminput knows Ctrl only with letters.
        let c = if key.modifiers.contains(CONTROL) { control(c) } else { c };
        let escape = key.modifiers.contains(ALT).then_some('\x1b');
        return Some(escape.into_iter().chain([c]).collect::<String>().into_bytes());
    }
    let mut bytes = encode_with_terminput(Event::Key(key), Encoding::Xterm)?;
    if let [0x1b, kind @ b'[', b'A'..=b'D' | b'H' | b'F'] = &mut bytes[..]
        && modes.application_cursor
    {
        *kind = b'O';
    }
    Some(bytes)
}

fn control(c: char) -> char {
    match c {
        '@'..='_' | 'a'..='z' => (c as u8 & 0x1f).into(),
        ' ' | '2' => '\0',
        '3' => '\x1b',
        '/' | '-' => '\x1f',
        '?' | '8' => '\x7f',
        _ => c,
    }
}

fn encode_with_terminput(event: Event, encoding: Encoding) -> Option<Vec<u8>> {
    let mut buffer = [0; 64];
    let event = terminput_crossterm::to_terminput(event).ok()?;
    let length = event.encode(&mut buffer, encoding).ok()?;
    Some(buffer[..length].to_vec())
}

fn intent(key: KeyEvent) -> Intent {
    match (key.code, key.modifiers - SHIFT) {
        (KeyCode::Enter, _) if key.modifiers.is_empty() => Intent::Submit,
        (KeyCode::Enter, _) | (KeyCode::Char('j'), CONTROL) => Intent::Insert("\n".into()),
        (KeyCode::Char(c), KeyModifiers::NONE) => Intent::Insert(c.into()),
        (KeyCode::Backspace, KeyModifiers::NONE) | (KeyCode::Char('h'), CONTROL) => Intent::Erase,
        (KeyCode::Backspace, ALT) | (KeyCode::Char('w'), CONTROL) => Intent::EraseWord,
        (KeyCode::Char('c' | 'u'), CONTROL) => Intent::Clear,
        (KeyCode::Up, KeyModifiers::NONE) | (KeyCode::Char('p' | 'r'), CONTROL) => Intent::Older,
        (KeyCode::Down, KeyModifiers::NONE) | (KeyCode::Char('n'), CONTROL) => Intent::Newer,
        (KeyCode::Char('z'), CONTROL) => Intent::Suspend,
        _ => Intent::Other,
    }
}

fn paste(text: &str, modes: Modes) -> Input {
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n'), "");
    if modes.bracketed_paste {
        let bytes = format!("\x1b[200~{text}\x1b[201~").into_bytes();
        return Input { bytes, intent: Intent::Insert(text) };
    }
    let text = text.replace("\r\n", "\r").replace('\n', "\r");
    let intent = match text.rsplit_once('\r') {
        Some((_, "")) => Intent::Submit,
        Some((_, unfinished)) => Intent::Insert(unfinished.into()),
        None => Intent::Insert(text.clone()),
    };
    Input { bytes: text.into_bytes(), intent }
}

fn mouse_bytes(mouse: MouseEvent, modes: Modes) -> Option<Vec<u8>> {
    let number = |button| match button {
        MouseButton::Left => 0,
        MouseButton::Middle => 1,
        MouseButton::Right => 2,
    };
    let (needed, button) = match mouse.kind {
        MouseEventKind::Down(button) => (Mouse::Clicks, number(button)),
        MouseEventKind::Up(_) => (Mouse::Clicks, 3),
        MouseEventKind::Drag(button) => (Mouse::Drags, 32 + number(button)),
        MouseEventKind::Moved => (Mouse::Motion, 35),
        MouseEventKind::ScrollUp => (Mouse::Clicks, 64),
        MouseEventKind::ScrollDown => (Mouse::Clicks, 65),
        MouseEventKind::ScrollLeft => (Mouse::Clicks, 66),
        MouseEventKind::ScrollRight => (Mouse::Clicks, 67),
    };
    if modes.mouse < needed {
        return None;
    }
    if modes.sgr_mouse {
        return encode_with_terminput(Event::Mouse(mouse), Encoding::Xterm);
    }
    let held = [(SHIFT, 4), (ALT, 8), (CONTROL, 16)];
    let held: u8 =
        held.map(|(key, bit)| bit * u8::from(mouse.modifiers.contains(key))).iter().sum();
    let place = |at: u16| u8::try_from(at).ok()?.checked_add(33);
    Some(vec![0x1b, b'[', b'M', 32 + button + held, place(mouse.column)?, place(mouse.row)?])
}
