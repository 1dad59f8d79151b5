//! Splits a line of preprocessed C into tokens.

/// Each operator's characters are separate tokens. A quote that is never closed is a token by itself.
pub fn split(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line;
    let mut may_close = true;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let bytes = rest.as_bytes();
        let length = match *bytes.first()? {
            quote @ (b'"' | b'\'') if may_close => {
                let mut is_escaped = false;
                let end = bytes[1..].iter().position(|byte| {
                    let closes = *byte == quote && !is_escaped;
                    is_escaped = *byte == b'\\' && !is_escaped;
                    closes
                });
                may_close = end.is_some();
                end.map_or(1, |end| end + 2)
            }
            b'0'..=b'9' => bytes.iter().take_while(|byte| is_word_byte(**byte) || **byte == b'.').count(),
            first if is_word_byte(first) => bytes.iter().take_while(|byte| is_word_byte(**byte)).count(),
            _ => 1,
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

/// A backslash starts a universal character name.
fn is_word_byte(byte: u8) -> bool {
    // A table, since every byte of the headers comes by here several times.
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'\\');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

pub fn is_identifier(token: &str) -> bool {
    token.bytes().next().is_some_and(|first| is_word_byte(first) && !first.is_ascii_digit())
}

pub fn is_literal(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_digit() || first == '"' || first == '\'')
}

pub fn is_asm(token: &str) -> bool {
    matches!(token, "asm" | "__asm" | "__asm__")
}

/// How a token changes the depth of brackets.
pub fn nesting(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[" | "{")) - i32::from(matches!(token, ")" | "]" | "}"))
}
