use crate::Change;

const MAX_CELL_CHARACTERS: usize = 500;

/// A GitHub-flavoured table, or nothing for no changes. All that comes from a header or a library is set as code,
/// where markup, links and mentions have no effect.
pub fn markdown_table(changes: &[Change]) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let mut table = "| Verdict | Surface | Change | Old | New | Where |\n|---|---|---|---|---|---|\n".to_owned();
    for change in changes {
        let place = change.file.as_ref().zip(change.line).map(|(file, line)| format!("{file}:{line}"));
        let cells = [Some(&change.message), change.old.as_ref(), change.new.as_ref(), place.as_ref()];
        let cells = cells.map(|text| text.map_or_else(String::new, |text| code(text)));
        table += &format!("| {} | {} | {} |\n", change.verdict, change.surface, cells.join(" | "));
    }
    table
}

fn code(text: &str) -> String {
    let mut code = String::new();
    for character in text.chars().take(MAX_CELL_CHARACTERS) {
        match character {
            '`' => code.push('\''),
            // A backslash of the text's own must not pair with the one that escapes the bar.
            '|' if code.ends_with('\\') => code.push_str(" \\|"),
            '|' => code.push_str("\\|"),
            _ if character.is_control() || character.is_whitespace() => code.push(' '),
            _ => code.push(character),
        }
    }
    if text.chars().nth(MAX_CELL_CHARACTERS).is_some() {
        code.push('…');
    }
    if code.trim().is_empty() { String::new() } else { format!("`{code}`") }
}
