//! A file's values with their places, read through serde as leniently as is unambiguous.
//!
//! A variable can only give a string, so a string serves for a number or a boolean. One value
//! serves for a list of one, and the case and dashes of a choice do not matter.

use std::borrow::Cow;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Error as _, Visitor};

use super::problem::Problem;

#[derive(Clone)]
pub(super) struct Node {
    /// The byte in the file where its key, or else its value, starts.
    pub at: usize,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    /// With its variables filled in, or why they cannot be: that matters only if it is read.
    String(Result<String, String>),
    Int(i64),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Entries),
}

pub(super) type Entries = Vec<(String, Node)>;

impl Node {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(entries) => entries.iter().find(|(name, _)| name == key).map(|e| &e.1),
            Value::List(items) => items.get(key.trim_matches(['[', ']']).parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub(super) fn entries(&self) -> Result<&Entries, Problem> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            Value::List(_) => Err(Problem::custom("expected a table; use [single] brackets")),
            _ => Err(Problem::custom("expected a table, such as [imports.NAME] starts")),
        }
    }

    fn text(&self) -> Option<&str> {
        if let Value::String(Ok(text)) = &self.value { Some(text.trim()) } else { None }
    }

    fn number<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Problem> {
        match self.text().map(|text| (text.parse(), text.parse())) {
            Some((Ok(whole), _)) => visitor.visit_i64(whole),
            Some((_, Ok(float))) => visitor.visit_f64(float),
            _ => de::Deserializer::deserialize_any(self, visitor),
        }
    }
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            self.number(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Value::String(text) => visitor.visit_str(text.as_ref().map_err(Problem::custom)?),
            Value::Int(number) => visitor.visit_i64(*number),
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::List(items) => visitor.visit_seq(Items { items, next: 0, listed: true }),
            Value::Table(entries) => visitor.visit_map(Keys(entries)),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.text().and_then(|text| text.to_lowercase().parse().ok()) {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::List(_) => self.deserialize_any(visitor),
            _ => visitor.visit_seq(Items {
                items: std::slice::from_ref(self),
                next: 0,
                listed: false,
            }),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.value {
            // serde would fill the fields by position.
            Value::List(_) => Err(Problem::invalid_type(de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let expected = |what| Problem::custom(format!("expected {what} {}", choices.join(", ")));
        match &self.value {
            Value::String(text) => {
                let text = text.as_ref().map_err(Problem::custom)?;
                let plain = text.trim().to_lowercase().replace('-', "_");
                let choice: Cow<_> =
                    if choices.contains(&&*plain) { plain.into() } else { text.into() };
                visitor.visit_enum(StrDeserializer::new(&choice))
            }
            Value::Table(entries) if entries.len() == 1 => {
                visitor.visit_enum(de::value::MapAccessDeserializer::new(Keys(entries)))
            }
            Value::Table(_) => Err(expected("exactly one of")),
            _ => Err(expected("one of")),
        }
    }

    numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(deserialize_i32 deserialize_i64 deserialize_f64);

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char str string bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct
        map identifier ignored_any
    }
}

struct Items<'a> {
    items: &'a [Node],
    next: usize,
    /// False if one value stands for the list.
    listed: bool,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let index = self.next;
        self.next += 1;
        let item = self.items.get(index).map(|item| seed.deserialize(item)).transpose();
        item.map_err(
            |problem| if self.listed { problem.under(format!("[{index}]")) } else { problem },
        )
    }
}

/// The entries not yet read.
struct Keys<'a>(&'a [(String, Node)]);

impl<'de> de::MapAccess<'de> for Keys<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let Some((key, _)) = self.0.first() else { return Ok(None) };
        let read = seed.deserialize(StrDeserializer::<Problem>::new(key));
        read.map(Some).map_err(|problem| problem.under(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (key, node) =
            self.0.split_off_first().ok_or_else(|| Problem::custom("has no value"))?;
        // Told here, because the readers of secrets replace the errors they meet.
        if let Value::String(Err(unset)) = &node.value {
            return Err(Problem::custom(unset).under(key));
        }
        seed.deserialize(node).map_err(|problem| problem.under(key))
    }
}
