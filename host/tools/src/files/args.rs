//! Arguments as models spell them.

use std::any::type_name;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A number or a boolean, which may come as a string. Null and the empty string leave it unset.
pub fn loose<'de, D: Deserializer<'de>, T: FromStr>(from: D) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(from)? {
        Value::Null => String::new(),
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    let expected = if type_name::<T>() == "bool" { "true or false" } else { "a whole number in range" };
    let parse =
        || text.trim_end_matches(".0").parse().map_err(|_| D::Error::custom(format!("{text} is not {expected}")));
    (!text.is_empty()).then(parse).transpose()
}

/// One string or a list of them. Empty ones are dropped.
pub fn strings<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let all: Vec<String> = match Value::deserialize(from)? {
        Value::Null => vec![],
        Value::String(one) => vec![one],
        list => serde_json::from_value(list).map_err(D::Error::custom)?,
    };
    Ok(all.into_iter().filter(|one| !one.is_empty()).collect())
}

/// One of an enum's names, in any case. Null and the empty string leave it unset.
pub(super) fn keyword<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    let name = Option::<String>::deserialize(from)?.filter(|name| !name.is_empty());
    name.map(|name| T::deserialize(name.to_lowercase().into_deserializer())).transpose()
}

/// A list, which may come as JSON inside a string. Null and the empty string leave it empty.
pub(super) fn list<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Vec<T>, D::Error> {
    match Value::deserialize(from)? {
        Value::Null => Ok(vec![]),
        Value::String(text) if text.is_empty() => Ok(vec![]),
        Value::String(text) => serde_json::from_str(&text).map_err(D::Error::custom),
        list => serde_json::from_value(list).map_err(D::Error::custom),
    }
}
