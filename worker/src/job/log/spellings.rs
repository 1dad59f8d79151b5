//! The forms that a secret takes on its way through common tools.

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use lockstep_protocol::MIN_MASKED_BYTES;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::commands::unescape;

const WORD: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What is encoded by RFC 3986, in a path, by `encodeURIComponent` and in a form.
const URL_SETS: [&AsciiSet; 4] = [
    &WORD.remove(b'~'),
    &WORD.remove(b'~').remove(b'/'),
    &WORD.remove(b'~').remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
    &WORD.remove(b'*'),
];

/// All without line breaks.
pub fn spellings(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    let mut all = Vec::from_iter(secret.lines().map(|line| line.trim().to_owned()));
    let quoted = serde_json::Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ascii = |unit: u16| {
        char::from_u32(unit.into()).filter(char::is_ascii).map_or_else(|| format!("\\u{unit:04x}"), String::from)
    };
    let markup = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    all.extend([
        json.to_owned(),
        json.encode_utf16().map(ascii).collect(),
        secret.replace('\'', r"'\''"),
        unescape(secret),
    ]);
    all.extend(["&apos;", "&#39;", "&#x27;"].map(|apostrophe| markup.replace('"', "&quot;").replace('\'', apostrophe)));
    all.push(markup);
    for url in URL_SETS.map(|set| utf8_percent_encode(secret, set).to_string()) {
        all.extend([url.replace("%20", "+"), url]);
    }
    // It may start at any of the three places in a group. The characters that it shares with its neighbours vary.
    for offset in 0..3_usize {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        let encoded = [BASE64_STANDARD_NO_PAD.encode(&shifted), BASE64_URL_SAFE_NO_PAD.encode(&shifted)];
        all.extend(encoded.iter().filter_map(|text| Some(text.get(own.clone())?.to_owned())));
    }
    all.retain(|spelling| spelling.len() >= MIN_MASKED_BYTES);
    all.into_iter().chain([secret.to_owned()]).map(|spelling| spelling.replace(['\r', '\n'], "")).collect()
}
