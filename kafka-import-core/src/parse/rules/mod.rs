//! Rules that filter and change logs: checked here, and applied by an [`Editor`].

mod condition;
mod draft;
mod editor;
mod mask;

use std::borrow::Cow;
use std::collections::BTreeSet;

use condition::Filter;
pub(super) use editor::{Editor, Verdict};
use mask::Masker;

use super::formats::Syntax;
use super::path::{self, Path};
use super::{Literal, ParseField, Rule};
use crate::model::{Column, Kind};
use crate::{Error, Result};

/// The one field of a text log.
pub(super) const CONTENT: &str = "content";

pub(super) struct Rules {
    steps: Vec<Step>,
    /// A description of each thing that is removed or masked.
    pub privacy: BTreeSet<String>,
}

#[derive(Clone)]
enum Step {
    Filter { filter: Filter, keep: bool },
    Rename { from: Path, to: String },
    Remove(Vec<Path>),
    Add(Vec<(String, Kind, String)>),
    Mask(Masker),
    Parse(Unpack),
}

#[derive(Clone)]
struct Unpack {
    path: Path,
    syntax: Syntax,
    prefix: String,
    /// Earlier masks of this text, which saw it only with its escapes.
    masks: Vec<Masker>,
    /// Whether text that does not parse could hide something from a remove or mask rule.
    guarded: bool,
}

impl Rules {
    /// `has_fields` is false if the logs start as text.
    pub(super) fn new(rules: &[Rule], has_fields: bool) -> Result<Self> {
        let mut all = Self { steps: Vec::new(), privacy: BTreeSet::new() };
        for (index, rule) in rules.iter().enumerate() {
            let (name, step) = Step::new(rule);
            let about = |error: Error| error.about(format_args!("rules[{index}].{name}"));
            let step = step.map_err(about)?;
            let is_content = |path: &Path| path::inside(&path.0, CONTENT) == Some("");
            if !has_fields && !all.make_fields() && !step.paths().iter().all(is_content) {
                return Err(about(Error::config(
                    "a text log's only field is \"content\"; set a format, such as \"json\"",
                )));
            }
            if matches!(step, Step::Remove(_) | Step::Mask(_)) {
                step.paths()
                    .iter()
                    .try_for_each(|path| check_reach(&path.0, rules))
                    .map_err(about)?;
            }
            all.push(step);
        }
        Ok(all)
    }

    fn push(&mut self, mut step: Step) {
        match &mut step {
            Step::Remove(paths) => {
                self.privacy.extend(paths.iter().map(|p| format!("remove {}", Column::fold(&p.0))));
            }
            Step::Mask(masker) => self.privacy.extend([masker.describe()]),
            Step::Parse(unpack) => {
                let covers = |path: &Path| path::inside(&unpack.path.0, &path.0).is_some();
                let masks = self.masks().filter(|mask| mask.path.as_ref().is_none_or(covers));
                unpack.masks = masks.cloned().collect();
                unpack.guarded = !unpack.masks.is_empty() && matches!(unpack.syntax, Syntax::Json);
            }
            _ => {}
        }
        if matches!(step, Step::Remove(_) | Step::Mask(_)) {
            for earlier in &mut self.steps {
                let Step::Parse(unpack) = earlier else { continue };
                // A mask of all text can inspect what stays text, unless JSON escapes hide it.
                if !step.paths().is_empty() || matches!(unpack.syntax, Syntax::Json) {
                    unpack.guarded = true;
                    self.privacy.insert(format!(
                        "parse {} before remove or mask",
                        Column::fold(&unpack.path.0)
                    ));
                }
            }
        }
        self.steps.push(step);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn has_masks(&self) -> bool {
        self.masks().next().is_some()
    }

    /// Whether they can give a text log fields other than its content.
    pub(super) fn make_fields(&self) -> bool {
        self.steps.iter().any(|s| matches!(s, Step::Rename { .. } | Step::Add(_) | Step::Parse(_)))
    }

    fn masks(&self) -> impl Iterator<Item = &Masker> {
        self.steps.iter().filter_map(|step| if let Step::Mask(m) = step { Some(m) } else { None })
    }

    /// `bytes` after the masks that name no field.
    pub(super) fn masked<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let masks = self.masks().filter(|mask| mask.path.is_none());
        masks.fold(bytes.into(), |bytes, mask| mask.bytes(&bytes).map_or(bytes, Cow::Owned))
    }
}

/// Refuses a name that would hide nothing, though it looks as if it should.
fn check_reach(name: &str, rules: &[Rule]) -> Result<()> {
    if name.contains(['*', '[', ',']) || name.starts_with("$.") {
        return Err(Error::config(format!(
            "\"{name}\" is not a field's name; write a dotted one, which reaches every element of an \
             array, and put several in a list"
        )));
    }
    let parsed = rules.iter().filter_map(|rule| match rule {
        Rule::Parse(parse) if parse.prefix != format!("{}.", parse.field) => {
            Some((parse, path::inside(name, &parse.field)?))
        }
        _ => None,
    });
    match parsed.into_iter().find(|(_, rest)| !rest.is_empty()) {
        None => Ok(()),
        Some((parse, rest)) => Err(Error::config(format!(
            "a parse rule puts the fields of \"{}\" at the top level; name \"{}{rest}\", after that rule",
            parse.field, parse.prefix
        ))),
    }
}

impl Step {
    /// The rule's key in a file, and the rule compiled.
    fn new(rule: &Rule) -> (&'static str, Result<Self>) {
        let filter = |test, keep| Filter::new(test).map(|filter| Self::Filter { filter, keep });
        match rule {
            Rule::Keep(test) => ("keep", filter(test, true)),
            Rule::Drop(test) => ("drop", filter(test, false)),
            Rule::Rename(names) => {
                let step = |from| Ok(Self::Rename { from, to: Path::new(&names.to)?.0 });
                ("rename", Path::new(&names.from).and_then(step))
            }
            Rule::Remove(names) => {
                let paths = names.iter().map(|name| Path::new(name));
                ("remove", paths.collect::<Result<_>>().map(Self::Remove))
            }
            Rule::Add(values) => {
                let fields = values.iter().map(|(key, value)| match value {
                    Literal::String(text) => (key.clone(), Kind::String, text.clone()),
                    other => (key.clone(), Kind::Json, other.to_string()),
                });
                let endless = |v: &Literal| matches!(v, Literal::Float(x) if !x.is_finite());
                if values.values().any(endless) {
                    return ("add", Err(Error::config("a number must be finite")));
                }
                ("add", Ok(Self::Add(fields.collect())))
            }
            Rule::Mask(mask) => ("mask", Masker::new(mask).map(Self::Mask)),
            Rule::Parse(field) => ("parse", Unpack::new(field).map(Self::Parse)),
        }
    }

    /// The fields it reads.
    fn paths(&self) -> &[Path] {
        match self {
            Self::Filter { filter: Filter { path, .. }, .. }
            | Self::Rename { from: path, .. }
            | Self::Parse(Unpack { path, .. }) => std::slice::from_ref(path),
            Self::Remove(paths) => paths,
            Self::Add(_) => &[],
            Self::Mask(masker) => masker.path.as_slice(),
        }
    }
}

impl Unpack {
    fn new(config: &ParseField) -> Result<Self> {
        let path = Path::new(&config.field).map_err(|error| error.about("field"))?;
        let syntax = Syntax::new(config)?
            .ok_or_else(|| Error::config("format: name the text's format, such as \"json\""))?;
        Ok(Self { path, syntax, prefix: config.prefix.clone(), masks: Vec::new(), guarded: false })
    }
}
