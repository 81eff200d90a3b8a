//! Message formats. An input is a byte that chooses the settings, then messages for one parser.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use super::{Target, files};
use crate::model::{Body, Kind, Parsed, Typed};
use crate::parse::{Parser, Plan, Sink};

pub(super) const MESSAGES: Target = Target { name: "messages", run, seeds };

/// ASCII's record separator, which parts the messages.
const BETWEEN: u8 = 0x1e;

const JSON: &str =
    r#"{"a":"2023-11-14T22:13:20Z","b":{"a":-1.5e3,"c":[true,null]},"c":"{\"é\":\"\u00e9ab\"}"}"#;
/// Settings, each with a message that fits. serde_json judges the first two.
const FORMATS: [(&str, &str); 9] = [
    ("format = 'json'\non_error = 'stop'", JSON),
    ("format = 'json'\non_error = 'stop'\nsplit_arrays = true", r#"[{"a":1},{"a":"x"}] {"b":2}"#),
    ("format = 'json'\nencoding = 'gbk'\non_error = 'reject'", JSON),
    ("format = 'logfmt'", r#"a="2023-04-24 22:33:20,5 +08:00" b="é\n\u00e9" c={"a":2} d"#),
    ("format = 'csv'\nfields = ['a', 'c']", "a,c\n2.7e9,\"{\"\"é\"\":2}\"\r\n1,é"),
    ("format = 'csv'\nfields = ['a', 'b', 'c']\ndelimiter = '|'\nquote = ''", "1|\"|x=y|"),
    ("format = 'combined'", r#"é - - [14/Nov/2023:22:13:20 +0000] "GET /" 200 1 "-" "x" y"#),
    ("format = 'regex'\npattern = '(?<a>[0-9]+) (?<c>[^ ]*)( (?<b>.))?'", "1700000000 {} x y"),
    ("format = 'json'\nsplit_arrays = true", JSON),
];
/// Each format is tried with each of these.
const STEPS: [&str; 4] = [
    "",
    "time.field = 'a'
     columns = { a.type = 'timestamp', b = { type = 'int8', path = 'b.a' }, c.type = 'string',
         d.type = 'bool', e = { type = 'float32', default = 1 } }",
    "columns.a = { required = true }
     rules = [{ parse = { field = 'c', format = 'json' } }, { rename = { from = 'b.a', to = 'c' } },
         { mask = { pattern = 'ab|1' } }, { remove = ['b.c', 'é.a'] }]",
    "rules = [{ drop = { field = 'b.a', above = 5 } }, { drop = { field = 'a', equals = [1, 'x'] } },
         { parse = { field = 'c', format = 'logfmt', prefix = 'p' } }, { add = { b = 1 } },
         { mask = { pattern = '(a)b', field = 'd.a', with = '$1' } }]",
];

static PLANS: LazyLock<Vec<Arc<Plan>>> = LazyLock::new(|| {
    let plan = |settings: String| {
        let config = toml::from_str(&settings).expect(&settings);
        Arc::new(Plan::new(&config, 3000, Some("b.c")).expect(&settings))
    };
    let all = STEPS.iter().flat_map(|steps| FORMATS.map(|(it, _)| format!("{it}\n{steps}")));
    all.map(plan).collect()
});

fn run(input: &[u8]) -> bool {
    let Some((&choice, messages)) = input.split_first() else { return false };
    let choice = usize::from(choice) % PLANS.len();
    let mut parser = Parser::new(PLANS[choice].clone());
    let mut accepted = false;
    for message in messages.split(|&byte| byte == BETWEEN) {
        let mut seen = Seen::default();
        let parsed = parser.parse(Some(message), message.len(), &mut seen).is_ok();
        let given = seen.logs + seen.rejects + parser.take_counts().filtered;
        assert_eq!(parsed, given > 0, "a message vanished, or a refused one gave something");
        accepted |= !seen.objects.is_empty();
        if let (..2, Ok(text), 0) = (choice, str::from_utf8(message), seen.rejects) {
            let text = text.strip_prefix('\u{feff}').unwrap_or(text);
            compare(text, choice == 1, parsed.then_some(seen.objects));
        }
    }
    accepted
}

fn compare(text: &str, split_arrays: bool, ours: Option<Vec<Option<Value>>>) {
    let Ok(values) = Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>()
    else {
        // Values refuse huge numbers and lone surrogates, which are JSON all the same.
        let is_json = Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|it| it.is_ok());
        return assert!(is_json || ours.is_none(), "what is not JSON was parsed");
    };
    let is_empty = values.is_empty();
    let items = values.into_iter().flat_map(|value| match value {
        Value::Array(items) if split_arrays => items,
        value => vec![value],
    });
    let theirs: Option<Vec<_>> = items.map(|it| it.is_object().then_some(Some(it))).collect();
    assert_eq!(ours, theirs.filter(|_| !is_empty));
}

#[derive(Default)]
struct Seen {
    logs: u64,
    rejects: u64,
    /// `None` for one that a [`Value`] cannot hold.
    objects: Vec<Option<Value>>,
}

impl Sink for Seen {
    fn log(&mut self, _: u32, _: usize, log: &Parsed<'_>, _: Option<&[u8]>) {
        self.logs += 1;
        let text = |slot| str::from_utf8(log.text.get(slot)).expect("a slot holds UTF-8");
        for value in log.declared {
            if let Typed::String(slot) = value {
                text(*slot);
            }
        }
        let Body::Object(shape, slots) = log.body else { return };
        assert_eq!(shape.fields.len(), slots.len());
        let fields = shape.fields.iter().zip(slots).map(|((key, kind), &slot)| {
            let value = match kind {
                Kind::Null => Some(Value::Null),
                Kind::String => Some(text(slot).into()),
                Kind::Json => {
                    serde_json::from_str::<IgnoredAny>(text(slot)).expect("a slot holds JSON");
                    assert!(!text(slot).contains('\n'));
                    serde_json::from_str(text(slot)).ok()
                }
            };
            Some((key.clone(), value?))
        });
        self.objects.push(fields.collect::<Option<_>>().map(Value::Object));
    }

    fn reject(&mut self, _: Option<u32>, _: usize, _: &'static str, _: &str, _: Option<&[u8]>) {
        self.rejects += 1;
    }
}

fn seeds(fixtures: &Path) -> Vec<Vec<u8>> {
    let seed =
        |choice: usize, message: &[u8]| [&[choice as u8], message, &[BETWEEN], message].concat();
    let samples = FORMATS.iter().cycle().take(PLANS.len()).enumerate();
    let mut seeds: Vec<_> = samples.map(|(at, (_, it))| seed(at, it.as_bytes())).collect();
    for (topic, choice) in [("events", 0), ("web", 6)] {
        let records = &files(&fixtures.join(topic), "jsonl")[0];
        for record in Deserializer::from_slice(records).into_iter::<Value>().take(10) {
            let message = BASE64_STANDARD.decode(record.unwrap()["value"].as_str().unwrap());
            seeds.push(seed(choice, &message.unwrap()));
        }
    }
    seeds
}
