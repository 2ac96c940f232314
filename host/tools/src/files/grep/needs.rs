//! Which trigrams a text must hold for a pattern to match in it.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

/// The only characters beyond ASCII that match an ASCII letter when case is ignored: the Kelvin sign and the long s.
/// They are taken for those letters here, so a file that holds one must not be judged by its trigrams.
pub(super) const ASCII_LOOKALIKES: [(char, u8); 2] = [('\u{212a}', b'k'), ('\u{17f}', b's')];

/// A hash of three bytes, best in its high bits, with ASCII case folded. That also merges some other bytes, which only
/// costs precision. It keeps to 16 bits so that the compiler can make many at once.
pub(super) fn trigram(first: u8, second: u8, third: u8) -> u16 {
    let spread = |byte: u8, factor| u16::from(byte | 0x20).wrapping_mul(factor);
    spread(first, 0xd1b5).wrapping_add(spread(second, 0xabc9)).wrapping_add(spread(third, 0x8cb9))
}

/// A condition that every matching text meets.
pub(super) enum Needs {
    Trigram(u16),
    All(Vec<Needs>),
    Any(Vec<Needs>),
}

impl Needs {
    const NOTHING: Self = Self::All(vec![]);

    pub(super) fn of(pattern: &str, ignores_case: bool) -> Result<Self, Box<regex_syntax::Error>> {
        let mut parser = ParserBuilder::new().utf8(false).case_insensitive(ignores_case).build();
        Ok(Self::of_sequence(&[parser.parse(pattern)?]))
    }

    fn of_sequence(parts: &[Hir]) -> Self {
        let (mut all, mut run) = (Vec::new(), Vec::new());
        let trigrams =
            |run: Vec<u8>| Self::All(run.array_windows().map(|&[a, b, c]| Self::Trigram(trigram(a, b, c))).collect());
        for part in parts {
            match part.kind() {
                HirKind::Literal(literal) => run.extend(&literal.0),
                HirKind::Class(class) if let Some(byte) = folded(class) => run.push(byte),
                HirKind::Empty | HirKind::Look(_) => {}
                other => all.extend([trigrams(std::mem::take(&mut run)), Self::of_group(other)]),
            }
        }
        all.push(trigrams(run));
        Self::All(all)
    }

    fn of_group(group: &HirKind) -> Self {
        let of = |part: &Hir| Self::of_sequence(std::slice::from_ref(part));
        match group {
            HirKind::Concat(parts) => Self::of_sequence(parts),
            HirKind::Alternation(parts) => Self::Any(parts.iter().map(of).collect()),
            HirKind::Capture(capture) => of(&capture.sub),
            HirKind::Repetition(repetition) if repetition.min > 0 => of(&repetition.sub),
            _ => Self::NOTHING,
        }
    }

    /// Whether the condition holds for a text, given a test for its trigrams.
    pub(super) fn are_met(&self, holds: &impl Fn(u16) -> bool) -> bool {
        match self {
            Self::Trigram(trigram) => holds(*trigram),
            Self::All(all) => all.iter().all(|needs| needs.are_met(holds)),
            Self::Any(any) => any.iter().any(|needs| needs.are_met(holds)),
        }
    }
}

/// The one byte that every member of `class` folds to, if there is one.
fn folded(class: &Class) -> Option<u8> {
    let Class::Unicode(class) = class else { return None };
    let fold = |member: char| match ASCII_LOOKALIKES.iter().find(|(lookalike, _)| *lookalike == member) {
        Some((_, letter)) => Some(*letter),
        None => member.is_ascii().then_some(member as u8 | 0x20),
    };
    let mut members = class.iter().flat_map(|range| range.start()..=range.end()).map(fold);
    let first = members.next()??;
    members.all(|member| member == Some(first)).then_some(first)
}
