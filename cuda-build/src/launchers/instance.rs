//! The template arguments in a kernel's name.

/// C++'s name of a type as it is demangled, the ending of its literals, and Rust's type.
const SCALARS: [(&str, &str, &str); 20] = [
    ("int", "", "i32"),
    ("unsigned int", "u", "u32"),
    ("long", "l", "i64"),
    ("unsigned long", "ul", "u64"),
    ("long long", "ll", "i64"),
    ("unsigned long long", "ull", "u64"),
    ("short", "-", "i16"),
    ("unsigned short", "-", "u16"),
    ("char", "-", "i8"),
    ("signed char", "-", "i8"),
    ("unsigned char", "-", "u8"),
    ("__int128", "-", "i128"),
    ("unsigned __int128", "-", "u128"),
    ("bool", "-", "bool"),
    ("float", "-", "f32"),
    ("double", "-", "f64"),
    ("__half", "-", "super::types::Half"),
    ("__nv_bfloat16", "-", "super::types::Bfloat16"),
    ("__nv_fp8_e4m3", "-", "super::types::Fp8E4M3"),
    ("__nv_fp8_e5m2", "-", "super::types::Fp8E5M2"),
];

#[derive(Debug, PartialEq)]
pub enum Argument<'a> {
    /// A type that Rust has too, by its path.
    Scalar(&'static str),
    /// Any other type, or a template or function, by its name in C++.
    Named(&'a str),
    /// Rust's type and its literal.
    Number(&'static str, &'a str),
    Enumerator {
        type_: &'a str,
        value: i128,
    },
}

/// A name without its template arguments, and those. Nothing, if it has none.
pub fn split(name: &str) -> Option<(&str, Vec<&str>)> {
    let (template, list) = name.strip_suffix('>')?.split_once('<')?;
    let (mut arguments, mut depth, mut start) = (Vec::new(), 0usize, 0);
    for (at, byte) in list.bytes().enumerate() {
        match byte {
            b'<' | b'(' | b'[' | b'{' => depth += 1,
            b'>' | b')' | b']' | b'}' => depth = depth.checked_sub(1)?,
            b',' if depth == 0 => arguments.push(list[std::mem::replace(&mut start, at + 1)..at].trim()),
            _ => {}
        }
    }
    arguments.push(list[start..].trim());
    // An empty pack leaves a gap.
    arguments.retain(|argument| !argument.is_empty());
    (depth == 0).then_some((template, arguments))
}

impl<'a> Argument<'a> {
    pub fn of(text: &'a str) -> Self {
        let scalar = |name: &str| SCALARS.iter().find(|scalar| scalar.0 == name).map(|scalar| scalar.2);
        if text == "true" || text == "false" {
            return Argument::Number("bool", text);
        }
        let (cast, literal) = text.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or(("", text));
        let digits = literal.trim_end_matches(['u', 'l']);
        let Ok(value) = digits.parse() else { return scalar(text).map_or(Argument::Named(text), Argument::Scalar) };
        let by_ending = SCALARS.iter().find(|scalar| cast.is_empty() && scalar.1 == &literal[digits.len()..]);
        match scalar(cast).or(by_ending.map(|scalar| scalar.2)) {
            Some(type_) if type_.starts_with(['i', 'u']) => Argument::Number(type_, digits),
            None if !cast.is_empty() => Argument::Enumerator { type_: cast, value },
            _ => Argument::Named(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_list_of_arguments_is_read_back() {
        let known = [
            ("__half", Argument::Scalar("super::types::Half")),
            ("-4", Argument::Number("i32", "-4")),
            ("7ul", Argument::Number("u64", "7")),
            ("(unsigned char)3", Argument::Number("u8", "3")),
            ("true", Argument::Number("bool", "true")),
            ("(v::Kind)-2", Argument::Enumerator { type_: "v::Kind", value: -2 }),
            ("Pair<int, Box<2> >", Argument::Named("Pair<int, Box<2> >")),
            ("&(f(int, int))", Argument::Named("&(f(int, int))")),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let chosen: Vec<_> = (0..random.usize(1..5)).map(|_| &known[random.usize(..known.len())]).collect();
            let name = format!("v::k<{} >", chosen.iter().map(|(text, _)| *text).collect::<Vec<_>>().join(", "));
            let (template, arguments) = split(&name).unwrap();
            assert_eq!((template, arguments.len()), ("v::k", chosen.len()));
            assert!(
                arguments.iter().zip(&chosen).all(|(text, (_, expected))| Argument::of(text) == *expected),
                "{name}"
            );
            let noise = crate::noise(&mut random, &["<", ">", "(", ")", ",", "é", "1", "u", "-"]);
            assert!(split(&noise).is_none_or(|(_, list)| list.into_iter().map(Argument::of).count() <= noise.len()));
        }
    }
}
