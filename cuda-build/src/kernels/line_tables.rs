//! PTX from `-lineinfo` numbers its files, inlined functions and some labels through the whole module, and defines the
//! first two at its end. Here each function gets numbers and definitions of its own, so that it can move.

use std::borrow::Cow;
use std::collections::HashMap;

/// Starts a line that defines a number for the function that it is in.
const DEFINITION: &str = "\t//\u{4}";
const NAME: &str = "$L__info_string";
const NAMES_START: &str = "\t.section\t.debug_str\n\t{\n";
const NAMES_END: &str = "\t}\n";

/// What comes before a number, and the table that the number is of. Files count from one, and the others from zero.
const REFERENCES: [(&str, usize); 6] = [
    ("\t.loc\t", FILES),
    ("inlined_at ", FILES),
    (NAME, NAMES),
    ("$L__func_begin", 2),
    ("$L__func_end", 3),
    ("$L__tmp", 4),
];
const FILES: usize = 0;
const NAMES: usize = 1;
type Tables = [Vec<String>; 5];

/// The module without its tables. Nothing, if [`attach`] would not give it back.
pub fn detach(module: &str) -> Option<Cow<'_, str>> {
    let Some((code, tables)) = module.split_once("\n\t.file\t") else { return Some(module.into()) };
    let (files, names) = tables.split_once(NAMES_START).unwrap_or((tables, ""));
    let files: Vec<&str> = files.lines().filter_map(|line| Some(line.split_once(' ')?.1)).collect();
    let names = names.split(NAMES_END).next()?.split(NAME).filter_map(|name| Some(name.split_once(":\n")?.1));
    let names: Vec<String> = names.map(|bytes| bytes.trim_end().replace('\n', "|")).collect();

    let (mut detached, mut own) = (String::with_capacity(module.len()), Tables::default());
    for line in code.trim_end().split('\n') {
        own = if starts_function(line) { Tables::default() } else { own };
        let line = renumbered(line, &mut |table, number| {
            let text = match table {
                FILES => files.get(number)?.to_string(),
                NAMES => names.get(number)?.clone(),
                _ => number.to_string(),
            };
            own[table].iter().position(|known| *known == text).or_else(|| {
                detached += &format!("{DEFINITION}{table}{}\n", if table <= NAMES { &text } else { "" });
                own[table].push(text);
                Some(own[table].len() - 1)
            })
        })?;
        detached.extend([&line, "\n"]);
    }
    detached.push('\n');
    (attach(detached.clone())? == module).then_some(detached.into())
}

/// Numbers all in the order of first use, and writes the tables.
pub fn attach(detached: String) -> Option<String> {
    if !detached.contains(DEFINITION) {
        return Some(detached);
    }
    let (mut module, mut all) = (String::with_capacity(detached.len()), Tables::default());
    let (mut numbers, mut own) = (HashMap::new(), <[Vec<usize>; 5]>::default());
    for line in detached.strip_suffix("\n\n")?.split('\n') {
        own = if starts_function(line) { Default::default() } else { own };
        let Some(definition) = line.strip_prefix(DEFINITION) else {
            module.extend([&renumbered(line, &mut |table, number| own[table].get(number).copied())?, "\n"]);
            continue;
        };
        let (table, text) = definition.split_at_checked(1)?;
        let table: usize = table.parse().ok()?;
        let next = all.get(table)?.len();
        own[table].push(if table <= NAMES { *numbers.entry(definition).or_insert(next) } else { next });
        all[table].extend((own[table].last() == Some(&next)).then(|| text.to_owned()));
    }
    // The older optimiser ends the code with a blank line, which goes into the table of names if there is one.
    let gap = if super::is_of_older_optimiser(&detached) { "\n" } else { "" };
    module += if all[NAMES].is_empty() { gap } else { "" };
    all[FILES].iter().zip(1..).for_each(|(path, number)| module += &format!("\t.file\t{number} {path}\n"));
    if !all[NAMES].is_empty() {
        let name = |(number, bytes): (usize, &String)| format!("{NAME}{number}:\n{}\n", bytes.replace('|', "\n"));
        module.extend([NAMES_START, &all[NAMES].iter().enumerate().map(name).collect::<String>(), gap, NAMES_END]);
    }
    Some(module)
}

fn starts_function(line: &str) -> bool {
    line.starts_with('.') && (line.contains(".entry ") || line.contains(".func "))
}

fn renumbered(line: &str, number_for: &mut dyn FnMut(usize, usize) -> Option<usize>) -> Option<String> {
    let mut line = line.to_owned();
    if matches!(line.as_bytes(), [b'\t', b'.', b'l', b'o', b'c', b'\t', ..] | [b'$', b'L', b'_', b'_', b'f' | b't', ..])
    {
        for (before, table) in REFERENCES {
            let Some(start) = line.find(before).map(|at| at + before.len()) else { continue };
            let end = start + line[start..].bytes().take_while(u8::is_ascii_digit).count();
            let first = usize::from(table == FILES);
            let number = number_for(table, line[start..end].parse::<usize>().ok()?.checked_sub(first)?)?;
            line.replace_range(start..end, &(number + first).to_string());
        }
    }
    Some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each kernel has a file and an inlined function of its own, and all share the first file.
    fn module(kernels: &[usize]) -> String {
        let (mut code, mut files, mut names) = (String::new(), "\t.file\t1 \"/a b.cu\"\n".to_owned(), String::new());
        for (place, kernel) in kernels.iter().enumerate() {
            code += &format!(
                ".visible .entry k{kernel}(\n)\n{{\n\t.loc\t1 5 0\n\t.loc\t{} 7 3, function_name {NAME}{place}, inlined_at 1 5 2\n$L__func_end{place}:\n}}\n",
                place + 2
            );
            files += &format!("\t.file\t{} \"/{kernel}.h\"\n", place + 2);
            names += &format!("{NAME}{place}:\n.b8 95\n.b8 {kernel},0\n");
        }
        format!("{code}{files}{NAMES_START}{names}{NAMES_END}")
    }

    #[test]
    fn functions_of_one_module_make_any_other_and_damage_is_no_panic() {
        let (mut random, all) = (fastrand::Rng::with_seed(1), detach(&module(&[0, 1, 2, 3])).unwrap().into_owned());
        let functions: Vec<&str> = all.split_inclusive("}\n").collect();
        for _ in 0..500 {
            let mut kernels = vec![0, 1, 2, 3];
            random.shuffle(&mut kernels);
            kernels.truncate(random.usize(1..5));
            let moved: String = kernels.iter().map(|kernel| functions[*kernel]).chain(["\n"]).collect();
            let mut text = attach(moved).unwrap();
            assert_eq!(text, module(&kernels));
            text.insert_str(random.usize(..text.len()), &crate::noise(&mut random, &["\n", "9", "é", "|", DEFINITION]));
            detach(&text);
        }
    }
}
