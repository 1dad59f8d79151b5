//! Values that travel as the integers, text and bytes which both databases carry.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::{Any, Database, Decode, Encode, Type};

type TypeInfo = <Any as Database>::TypeInfo;
type ValueRef<'r> = <Any as Database>::ValueRef<'r>;

/// Text from outside, fit for a column: PostgreSQL refuses NUL.
pub fn plain(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct Millis(pub i64);

impl Millis {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }

    pub fn time_left(self) -> Duration {
        Duration::from_millis((self.0 - Self::now().0).try_into().unwrap_or(0))
    }
}

impl From<Timestamp> for Millis {
    fn from(time: Timestamp) -> Self {
        Self(time.as_millisecond())
    }
}

impl From<Millis> for Timestamp {
    fn from(time: Millis) -> Self {
        Self::from_millisecond(time.0).unwrap_or(Self::MAX)
    }
}

/// SQLite's booleans can't be read back through sqlx's `Any` driver.
#[derive(Clone, Copy, Debug, sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct Flag(i64);

impl From<bool> for Flag {
    fn from(flag: bool) -> Self {
        Self(flag.into())
    }
}

impl From<Flag> for bool {
    fn from(flag: Flag) -> Self {
        flag.0 != 0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Json<T>(pub T);

impl<T> std::ops::Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Type<Any> for Json<T> {
    fn type_info() -> TypeInfo {
        <String as Type<Any>>::type_info()
    }
}

impl<T: Serialize> Encode<'_, Any> for Json<T> {
    fn encode_by_ref(&self, buffer: &mut <Any as Database>::ArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Encode::<Any>::encode(serde_json::to_string(&self.0)?, buffer)
    }
}

impl<'r, T: DeserializeOwned> Decode<'r, Any> for Json<T> {
    fn decode(value: ValueRef<'r>) -> Result<Self, BoxDynError> {
        Ok(Self(serde_json::from_str(<&str as Decode<Any>>::decode(value)?)?))
    }
}

/// Compressed JSON, read from a column that [`pack`] filled.
pub struct Packed<T>(pub T);

/// Apart from binding, so that a large value is compressed before its write begins.
pub fn pack(value: &impl Serialize) -> anyhow::Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&serde_json::to_vec(value)?, 1)?)
}

impl<T> Type<Any> for Packed<T> {
    fn type_info() -> TypeInfo {
        <Vec<u8> as Type<Any>>::type_info()
    }
}

impl<'r, T: DeserializeOwned> Decode<'r, Any> for Packed<T> {
    fn decode(value: ValueRef<'r>) -> Result<Self, BoxDynError> {
        Ok(Self(serde_json::from_slice(&zstd::decode_all(<&[u8] as Decode<Any>>::decode(value)?)?)?))
    }
}

/// SQLite looks a parameter's name up in a list, so a longer statement would cost more than it saves.
pub const ROWS_AT_ONCE: usize = 64;

/// `count` parameters, from `$first` on.
pub fn placeholders(first: usize, count: usize) -> String {
    (first..first + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

/// `count` rows for VALUES. Each has the statement's first `shared` parameters, and then `own` of its own.
pub fn rows(count: usize, shared: usize, own: usize) -> String {
    let row = |row| format!("({}, {})", placeholders(1, shared), placeholders(shared + 1 + row * own, own));
    (0..count).map(row).collect::<Vec<_>>().join(", ")
}
