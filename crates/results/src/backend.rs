//! The many spellings of SYCL's backends.

/// In lower case, each with the name that `ONEAPI_DEVICE_SELECTOR` uses.
const SPELLINGS: [(&str, &str); 8] = [
    ("opencl", "opencl"),
    ("level_zero", "level_zero"),
    ("levelzero", "level_zero"),
    ("cuda", "cuda"),
    ("hip", "hip"),
    ("native_cpu", "native_cpu"),
    ("nativecpu", "native_cpu"),
    ("offload", "offload"),
];

/// The first backend that `text` has as a word, as in `UR_BACKEND_CUDA__ID0` or `Intel(R) Level-Zero`.
pub fn named_in(text: &str) -> Option<&'static str> {
    let words = format!("_{}_", text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let found = SPELLINGS.iter().filter_map(|(spelling, name)| Some((words.find(&format!("_{spelling}_"))?, *name)));
    found.min().map(|(_, name)| name)
}

/// The backend that `word` names, as `ext_oneapi_cuda` and `level_zero_v2` do.
pub fn named_exactly(word: &str) -> Option<&'static str> {
    let word = word.trim_start_matches("ext_oneapi_").trim_end_matches("_v1").trim_end_matches("_v2");
    SPELLINGS.iter().find(|(spelling, _)| word.eq_ignore_ascii_case(spelling)).map(|(_, name)| *name)
}
