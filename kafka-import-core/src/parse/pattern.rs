//! Users' regexes.

use regex::Regex;
use regex_syntax::hir::{Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};
use regex_syntax::hir::{Look, Repetition};

use super::utf8::is_ascii;
use crate::{Error, Result};

/// Compiles a user's regex. The error does not quote it, since it may spell out a secret.
pub(crate) fn compile_regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::config(format!("not a valid regex: {cause}"))
    })
}

/// A regex whose groups are read from every log.
///
/// Unicode makes a class such as `\w` too large for the engine that finds groups in one pass. So
/// ASCII text gets a copy of the regex with the rest of Unicode left out, which matches it alike.
#[derive(Clone)]
pub(super) struct Pattern {
    pub regex: Regex,
    for_ascii: Option<Regex>,
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        let regex = compile_regex(pattern)?;
        let for_ascii = regex_syntax::parse(pattern).ok().map(narrow).and_then(|narrowed| {
            // Not every tree is printed as it was meant: `(?:a+)?` comes out as `a+?`.
            let text = narrowed.to_string();
            (regex_syntax::parse(&text).ok()? == narrowed).then(|| Regex::new(&text).ok())?
        });
        Ok(Self { regex, for_ascii })
    }

    /// The fastest form that is right for `text`. All have the same groups.
    #[inline]
    pub(super) fn suited_to(&self, text: &str) -> &Regex {
        self.for_ascii.as_ref().filter(|_| is_ascii(text.as_bytes())).unwrap_or(&self.regex)
    }
}

fn narrow(hir: Hir) -> Hir {
    let all = |parts: Vec<Hir>| parts.into_iter().map(narrow).collect();
    match hir.into_kind() {
        HirKind::Class(Class::Unicode(mut class)) => {
            class.intersect(&ClassUnicode::new([ClassUnicodeRange::new('\0', '\x7f')]));
            Hir::class(Class::Unicode(class))
        }
        HirKind::Look(Look::WordUnicode) => Hir::look(Look::WordAscii),
        HirKind::Repetition(it) => {
            Hir::repetition(Repetition { sub: Box::new(narrow(*it.sub)), ..it })
        }
        HirKind::Capture(it) => Hir::capture(Capture { sub: Box::new(narrow(*it.sub)), ..it }),
        HirKind::Concat(parts) => Hir::concat(all(parts)),
        HirKind::Alternation(parts) => Hir::alternation(all(parts)),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Empty => Hir::empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_for_ascii_finds_the_same_groups() {
        let atoms = r"a K é \w \W \d \S \s . \b \B ^ $ [^a] \pL (?i:\u212a) (?i:s) (?m:$) [é-ü]";
        let (atoms, mut rng) = (atoms.split(' ').collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
        let mut copies = 0;
        for _ in 0..120 {
            let mut source = String::new();
            for _ in 0..3 {
                let [open, join] = [["(", "(?:", "(?:"], ["", "", "|"]].map(|it| rng.choice(it));
                let times = rng.choice(["", "+", "?", "*?", "{0}", "{2}"]).unwrap();
                let atom = rng.choice(&atoms).unwrap();
                source = format!("{}{source}{}{atom}){times}", open.unwrap(), join.unwrap());
            }
            let pattern = Pattern::new(&source).unwrap();
            copies += usize::from(pattern.for_ascii.is_some());
            for _ in 0..20 {
                let letters = (0..rng.u8(..5)).map(|_| rng.choice(b"akKs1 _\n\x0b\x1c").unwrap());
                let text: String = letters.map(|&it| char::from(it)).collect();
                let groups = |regex: &Regex| {
                    let found = regex.captures(&text)?;
                    Some(found.iter().map(|it| it.map(|it| it.range())).collect::<Vec<_>>())
                };
                assert_eq!(groups(pattern.suited_to(&text)), groups(&pattern.regex), "{source}");
            }
        }
        assert!(copies > 60, "only {copies} patterns had a copy");
    }

    #[test]
    fn other_text_is_matched_as_unicode() {
        let pattern = Pattern::new(r"^(?<word>\w+) ").unwrap();
        assert!(pattern.for_ascii.is_some());
        assert_eq!(&pattern.suited_to("été x").captures("été x").unwrap()["word"], "été");
    }
}
