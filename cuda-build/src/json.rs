//! Short forms of tinyjson's calls.

pub use tinyjson::JsonValue as Json;

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    Json::String(text.to_owned()).stringify().expect("only numbers can fail to serialise")
}

/// The member `key`, or null.
pub fn field<'a>(object: &'a Json, key: &str) -> &'a Json {
    match object {
        Json::Object(members) => members.get(key).unwrap_or(&Json::Null),
        _ => &Json::Null,
    }
}

/// The string member `key`, or an empty string.
pub fn text<'a>(object: &'a Json, key: &str) -> &'a str {
    field(object, key).get::<String>().map_or("", String::as_str)
}

/// The array member `key`, or an empty array.
pub fn items<'a>(object: &'a Json, key: &str) -> &'a [Json] {
    field(object, key).get::<Vec<Json>>().map_or(&[], Vec::as_slice)
}

/// The number member `key`, or zero.
pub fn count(object: &Json, key: &str) -> usize {
    field(object, key).get::<f64>().map_or(0, |number| *number as usize)
}
