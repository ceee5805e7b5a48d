//! The Makefile rules that compilers write with `-MD`.

/// The prerequisites of the first rule.
pub fn parse(text: &str) -> Vec<String> {
    let text = text.replace("\\\r\n", " ").replace("\\\n", " ");
    let rule = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    // A colon with no space after it belongs to a name, as in C:/x.
    let Some((_, list)) = rule.split_once(": ") else { return Vec::new() };
    let mut paths = Vec::new();
    let mut path = String::new();
    for piece in list.split(' ') {
        let bare = piece.trim_end_matches('\\');
        let backslashes = piece.len() - bare.len();
        path.push_str(bare);
        path.push_str(&"\\".repeat(backslashes / 2));
        if backslashes % 2 == 1 {
            path.push(' ');
        } else if !path.is_empty() {
            paths.push(std::mem::take(&mut path));
        }
    }
    let unescape = |path: String| {
        if path.contains('$') || path.contains('#') { path.replace("$$", "$").replace("\\#", "#") } else { path }
    };
    paths.into_iter().map(unescape).collect()
}

#[cfg(any(feature = "tool", test))]
pub fn write<'a>(target: &str, prerequisites: impl IntoIterator<Item = &'a str>) -> String {
    let escape = |path: &str| path.replace('$', "$$").replace('#', "\\#").replace(' ', "\\ ");
    let list: String = prerequisites.into_iter().map(|path| format!(" \\\n  {}", escape(path))).collect();
    format!("{}: {list}\n", escape(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_gcc_and_nvcc_are_read() {
        assert_eq!(parse("a.o: a.cu my\\ dir/$$x\\#.h \\\n /usr/b.h\n\nb.h:\n"), ["a.cu", "my dir/$x#.h", "/usr/b.h"]);
        assert_eq!(
            parse("C:/out/a.obj : C:/a.cu \\\r\n    C:/Program\\ Files/b.h\r\n"),
            ["C:/a.cu", "C:/Program Files/b.h"]
        );
    }

    #[test]
    fn any_names_survive_writing_and_reading() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let names: Vec<_> = (0..random.usize(..4))
                .map(|_| crate::noise(&mut random, &["a", " ", "$", "#", ":", "é", "/", ",", "\""]))
                .collect();
            assert_eq!(parse(&write("unit", names.iter().map(String::as_str))), names);
            assert!(
                parse(&crate::noise(&mut random, &["\\", "\n", ": ", " ", "é"])).iter().all(|path| !path.is_empty())
            );
        }
    }
}
