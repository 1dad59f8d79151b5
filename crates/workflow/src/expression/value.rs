//! Values, and the conversions between their types.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde_json::{Map, Value as Json};

/// Whole numbers below this are exact as `f64`.
const MAX_EXACT_INTEGER: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// Borrows from the contexts, both to spare copies and because an array or object equals only itself.
#[derive(Debug)]
pub(crate) enum Value<'a> {
    /// Apart from JSON, which has no `NaN` or `Infinity`.
    Number(f64),
    Json(Cow<'a, Json>),
    /// What a `*` selected. Indexing it indexes each item.
    Filtered(Vec<Value<'a>>),
}

impl<'a> From<&'a Json> for Value<'a> {
    fn from(json: &'a Json) -> Self {
        json.as_f64().map_or(Self::Json(Cow::Borrowed(json)), Self::Number)
    }
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self::Json(Cow::Owned(Json::Null));

    pub fn owned(json: impl Into<Json>) -> Self {
        let json = json.into();
        json.as_f64().map_or(Self::Json(Cow::Owned(json)), Self::Number)
    }

    pub fn json(&self) -> Option<&Json> {
        match self {
            Self::Json(json) => Some(json),
            _ => None,
        }
    }

    pub fn into_json(self) -> Json {
        match self {
            Self::Number(number) if !number.is_finite() => print_number(number).into(),
            Self::Number(number) if number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER => (number as i64).into(),
            Self::Number(number) => number.into(),
            Self::Json(json) => json.into_owned(),
            Self::Filtered(items) => items.into_iter().map(Self::into_json).collect(),
        }
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Self::Filtered(_)) || self.json().is_some_and(Json::is_array)
    }

    pub fn is_primitive(&self) -> bool {
        !self.is_array() && !self.json().is_some_and(Json::is_object)
    }

    pub fn is_truthy(&self) -> bool {
        match self.json() {
            Some(Json::String(text)) => !text.is_empty(),
            _ => !self.is_primitive() || self.number().abs() > 0.0,
        }
    }

    /// The text `true` and `false` count as well, since outputs are always text. An unset value is false.
    pub fn flag(&self) -> Option<bool> {
        match self.folded().trim() {
            "TRUE" => Some(true),
            "FALSE" | "" => Some(false),
            _ => None,
        }
    }

    pub fn count(&self) -> Option<u32> {
        self.text().trim().parse().ok().filter(|count| *count > 0)
    }

    /// Whether it passes `test`, or any of what a `*` selected does.
    pub fn any(&self, test: &dyn Fn(&Json) -> bool) -> bool {
        match self {
            Self::Number(_) => false,
            Self::Json(json) => test(json),
            Self::Filtered(items) => items.iter().any(|item| item.any(test)),
        }
    }

    pub fn number(&self) -> f64 {
        match (self, self.json()) {
            (Self::Number(number), _) => *number,
            (_, Some(Json::Null)) => 0.0,
            (_, Some(Json::Bool(flag))) => f64::from(*flag),
            (_, Some(Json::String(text))) if text.trim().is_empty() => 0.0,
            (_, Some(Json::String(text))) => parse_number(text.trim()).unwrap_or(f64::NAN),
            _ => f64::NAN,
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        match (self, self.json()) {
            (Self::Number(number), _) => print_number(*number).into(),
            (_, Some(Json::Null)) => "".into(),
            (_, Some(Json::Bool(flag))) => flag.to_string().into(),
            (_, Some(Json::String(text))) => text.into(),
            (_, Some(Json::Object(_))) => "Object".into(),
            _ => "Array".into(),
        }
    }

    /// The text in the one letter case in which strings are compared.
    pub fn folded(&self) -> String {
        fold(&self.text()).collect()
    }

    pub fn equals(&self, other: &Value) -> bool {
        match (self, other) {
            (Self::Json(Cow::Borrowed(left)), Value::Json(Cow::Borrowed(right))) if std::ptr::eq(*left, *right) => true,
            _ => self.order(other) == Some(Ordering::Equal),
        }
    }

    pub fn order(&self, other: &Value) -> Option<Ordering> {
        match (self.json(), other.json()) {
            (Some(Json::String(left)), Some(Json::String(right))) => Some(fold(left).cmp(fold(right))),
            _ => self.number().partial_cmp(&other.number()),
        }
    }

    /// The items of an array, or the values of an object.
    pub fn into_items(self) -> Vec<Self> {
        match self {
            Self::Filtered(items) => items,
            Self::Json(Cow::Borrowed(Json::Array(items))) => items.iter().map(Self::from).collect(),
            Self::Json(Cow::Borrowed(Json::Object(map))) => map.values().map(Self::from).collect(),
            Self::Json(Cow::Owned(Json::Array(items))) => items.into_iter().map(Self::owned).collect(),
            Self::Json(Cow::Owned(Json::Object(map))) => map.into_values().map(Self::owned).collect(),
            _ => Vec::new(),
        }
    }

    pub fn wildcard(self) -> Self {
        Self::Filtered(match self {
            Self::Filtered(items) => items.into_iter().flat_map(Self::into_items).collect(),
            other => other.into_items(),
        })
    }

    pub fn index(self, key: &Value) -> Option<Self> {
        match self {
            Self::Number(_) => None,
            Self::Json(Cow::Borrowed(json)) => key.select_from(json).map(Self::from),
            Self::Json(Cow::Owned(json)) => key.select_from(&json).cloned().map(Self::owned),
            Self::Filtered(items) => Some(Self::Filtered(items.into_iter().filter_map(|it| it.index(key)).collect())),
        }
    }

    fn select_from<'j>(&self, json: &'j Json) -> Option<&'j Json> {
        match json {
            Json::Object(map) if self.is_primitive() => property(map, &self.text()),
            Json::Array(items) if self.number() >= 0.0 => items.get(self.number() as usize),
            _ => None,
        }
    }
}

/// Looks a name up ignoring case. An exact match wins, since `env` may hold both `http_proxy` and `HTTP_PROXY`.
pub(crate) fn property<'a>(map: &'a Map<String, Json>, name: &str) -> Option<&'a Json> {
    map.get(name).or_else(|| map.iter().find(|(key, _)| fold(key).eq(fold(name))).map(|(_, value)| value))
}

/// Upper case, one character for one. GitHub keeps the dotless `ı` apart from `I`.
fn fold(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| {
        let mut upper = c.to_uppercase();
        if c == 'ı' || upper.len() > 1 { c } else { upper.next().unwrap_or(c) }
    })
}

pub(crate) fn parse_number(text: &str) -> Option<f64> {
    for (prefix, radix) in [("0x", 16), ("0o", 8)] {
        if let Some(digits) = text.strip_prefix(prefix).filter(|digits| !digits.starts_with('+')) {
            return u64::from_str_radix(digits, radix).ok().map(|number| number as f64);
        }
    }
    // Rust would also read `inf` and `nan`, in any case.
    let unsigned = text.trim_start_matches(['+', '-']);
    text.parse().ok().filter(|_| unsigned == "Infinity" || !unsigned.starts_with(char::is_alphabetic))
}

/// Fifteen significant digits, with an exponent for the very large and the very small.
fn print_number(number: f64) -> String {
    let scientific = format!("{number:.14e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific.replace("inf", "Infinity") };
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..15).contains(&exponent) => {
            format!("{}E{exponent:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        // Adding zero turns -0 into 0.
        _ => (scientific.parse().unwrap_or(number) + 0.0).to_string(),
    }
}
