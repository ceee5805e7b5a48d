//! The spellings of CMake, PyTorch and nvcc. An error is the word that was not understood.

use super::Arch;

#[derive(Debug, PartialEq)]
pub enum Request {
    One(Arch),
    Native,
    All,
    AllMajor,
}

pub fn list(text: &str) -> Result<Vec<Request>, String> {
    each_word(text, |word| match word {
        "native" | "auto" => Some(Request::Native),
        "all" => Some(Request::All),
        "all-major" | "all_major" => Some(Request::AllMajor),
        _ => one(word).map(Request::One),
    })
}

/// A file's limit: architectures, each with whether later ones count too (`80+`).
pub fn limit(text: &str) -> Result<Vec<(Arch, bool)>, String> {
    each_word(text, |word| match word.strip_suffix('+').or(word.strip_prefix(">=")) {
        Some(oldest) => Some((one(oldest)?, true)),
        None => Some((one(word)?, false)),
    })
}

fn each_word<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, String> {
    let words = text.split(|c: char| c.is_whitespace() || ";,:\"'\u{feff}".contains(c)).filter(|word| !word.is_empty());
    let parsed: Vec<T> = words.map(|word| parse(&word.to_lowercase()).ok_or(word)).collect::<Result<_, _>>()?;
    if parsed.is_empty() { Err(text.to_owned()) } else { Ok(parsed) }
}

fn one(word: &str) -> Option<Arch> {
    let (word, ending) = match word.find(['-', '+']) {
        Some(at) => word.split_at(at),
        None => (word, ""),
    };
    let (digits, implied) = match (word.strip_prefix("sm"), word.strip_prefix("compute")) {
        (Some(rest), _) => (rest, (true, false)),
        (_, Some(rest)) => (rest, (false, true)),
        // PyTorch's 8.6 is machine code alone, and CMake's 86 is both kinds.
        _ => (word, (true, !word.contains('.'))),
    };
    let (machine_code, ptx) = match ending {
        "" => implied,
        "-real" => (true, false),
        "-virtual" => (false, true),
        "+ptx" => (true, true),
        _ => return None,
    };
    Some(Arch { machine_code, ptx, ..number(digits.trim_start_matches('_'))? })
}

/// `86`, `8.6` or `90a`.
pub fn number(word: &str) -> Option<Arch> {
    let suffix = word.chars().last().filter(char::is_ascii_lowercase);
    let digits = &word[..word.len() - usize::from(suffix.is_some())];
    let digits = match digits.split_once('.') {
        Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}"),
        Some(_) => return None,
        None => digits.to_owned(),
    };
    let well_formed = (2..=3).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
    Some(Arch::real(digits.parse().ok().filter(|_| well_formed)?, suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cmake(text: &str) -> String {
        let spell = |request: Request| match request {
            Request::One(arch) => arch.cmake(),
            other => format!("{other:?}"),
        };
        list(text).unwrap().into_iter().map(spell).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_spelling_keeps_its_own_meaning() {
        assert_eq!(cmake("86;90a-real;100F-Virtual"), "86 90a-real 100f-virtual");
        assert_eq!(cmake("8.6 9.0a 12.0+PTX"), "86-real 90a-real 120");
        assert_eq!(cmake("\"SM_86, compute_90,sm89\"\r\n"), "86-real 90-virtual 89-real");
        assert_eq!(cmake("Native;ALL;all-major"), "Native All AllMajor");
    }

    #[test]
    fn the_bad_word_is_named() {
        for bad in ["8", "8.60", "Ampere", "86-fake", "sm_", "1000", "86aa", "+86", "8.", "é"] {
            assert_eq!(list(&format!("80;{bad}")), Err(bad.to_owned()));
        }
        assert!(list(" ; ").is_err());
    }

    #[test]
    fn any_list_survives_its_own_spelling() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (machine_code, ptx) = random.choice([(true, true), (true, false), (false, true)]).unwrap();
            let arch = Arch {
                number: random.u32(10..1000),
                suffix: random.choice([None, Some('a'), Some('f')]).unwrap(),
                machine_code,
                ptx,
            };
            let separator = random.choice([";", ",", " ", ", ", "\r\n"]).unwrap();
            let text = format!("{separator}{}{separator}{}", arch.cmake(), arch.cmake().to_uppercase());
            assert_eq!(list(&text), Ok(vec![Request::One(arch), Request::One(arch)]));
            let noise = crate::noise(&mut random, &["8", "6", ".", "-", "+", "sm_", "a", "é", "ptx", "real"]);
            assert!(list(&noise).is_ok_and(|found| found.len() == 1) || list(&noise) == Err(noise));
        }
    }
}
