//! The one format of everything stored as text: rows of fields, with a tab between fields.

/// Rows of text fields. A field may hold any text.
///
/// ```
/// use cuda_build_engine::Record;
///
/// let mut record = Record::default();
/// record.push(&["time", "two\nlines"]);
/// assert_eq!(Record::parse(record.text()).rows(), [["time", "two\nlines"]]);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(String);

const ESCAPE: char = '\u{1}';

impl Record {
    /// Takes what [`text`](Self::text) gave. A last row that is cut short is left out.
    pub fn parse(text: &str) -> Record {
        Record(text[..text.rfind('\n').map_or(0, |end| end + 1)].to_owned())
    }

    /// A record of one row.
    pub fn of(fields: &[&str]) -> Record {
        let mut record = Record::default();
        record.push(fields);
        record
    }

    /// Adds a row of one or more fields.
    pub fn push(&mut self, fields: &[&str]) {
        for (index, field) in fields.iter().enumerate() {
            if index > 0 {
                self.0.push('\t');
            }
            if field.contains(ESCAPE) || field.contains('\t') || field.contains('\n') {
                self.0 += &field.replace(ESCAPE, "\u{1}e").replace('\t', "\u{1}t").replace('\n', "\u{1}n");
            } else {
                self.0 += field;
            }
        }
        self.0.push('\n');
    }

    /// Calls `visit` with the fields of each row.
    pub fn each(&self, visit: &mut dyn FnMut(&[&str])) {
        let (has_escapes, mut fields) = (self.0.contains(ESCAPE), Vec::new());
        for line in self.0.split_terminator('\n') {
            fields.clear();
            for field in line.split('\t') {
                fields.push(field);
            }
            if has_escapes {
                let unescape =
                    |field: &&str| field.replace("\u{1}n", "\n").replace("\u{1}t", "\t").replace("\u{1}e", "\u{1}");
                let plain: Vec<String> = fields.iter().map(unescape).collect();
                visit(&plain.iter().map(String::as_str).collect::<Vec<_>>());
            } else {
                visit(&fields);
            }
        }
    }

    /// The fields of every row.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        self.each(&mut |fields| rows.push(fields.iter().map(|field| field.to_string()).collect()));
        rows
    }

    /// The stored form. Appending one record's text to another's joins their rows.
    pub fn text(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rows_survive_and_a_cut_loses_only_whole_rows() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["\t", "\n", "\u{1}", "e", "t", "n", "é", "\0", ""];
        for _ in 0..2000 {
            let (count, width) = (random.usize(..4), random.usize(1..4));
            let mut field = || (0..4).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let rows: Vec<Vec<String>> = (0..count).map(|_| (0..width).map(|_| field()).collect()).collect();
            let mut record = Record::default();
            rows.iter().for_each(|row| record.push(&row.iter().map(String::as_str).collect::<Vec<_>>()));
            assert_eq!(Record::parse(record.text()).rows(), rows);
            let cut = record.text().get(..random.usize(..=record.text().len())).unwrap_or_default();
            assert!(rows.starts_with(&Record::parse(cut).rows()));
        }
    }
}
