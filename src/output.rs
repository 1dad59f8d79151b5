//! An answer as a table for people, or as JSON or CSV for programs.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::Answer;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print the API's own answer
    #[arg(long, global = true, conflicts_with = "csv")]
    json: bool,
    /// Print the table as CSV
    #[arg(long, global = true)]
    csv: bool,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Limit {
    /// The most rows to print
    #[arg(long, short = 'L', default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..), global = true)]
    limit: u32,
}

impl Limit {
    pub fn get(self) -> usize {
        self.limit as usize
    }
}

/// A table's cells, from values of any kind that can be shown.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

pub fn seconds(from: Option<Timestamp>, until: Option<Timestamp>) -> String {
    or_blank(from.zip(until).map(|(from, until)| format!("{:.1}", until.duration_since(from).as_secs_f64())))
}

/// Text from a pull request must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl Format {
    pub fn is_for_people(self) -> bool {
        !self.json && !self.csv
    }

    /// A line above the table, which only people get.
    pub fn say(self, line: &str) -> Result<()> {
        if self.is_for_people() {
            writeln!(std::io::stdout(), "{}", printable(line))?;
        }
        Ok(())
    }

    pub fn print(
        self,
        whole: &impl Serialize,
        headings: &[impl AsRef<str>],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Result<Answer> {
        let mut out = std::io::stdout().lock();
        let (headings, rows) = (Vec::from_iter(headings.iter().map(|it| it.as_ref().to_owned())), Vec::from_iter(rows));
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(whole)?)?;
        } else if self.csv {
            let mut csv = csv::Writer::from_writer(Vec::new());
            [headings].iter().chain(&rows).try_for_each(|row| csv.write_record(row.iter().map(|cell| inert(cell))))?;
            out.write_all(&csv.into_inner()?)?;
        } else if rows.is_empty() {
            eprintln!("There are none.");
        } else {
            let mut table = comfy_table::Table::new();
            table.load_style(comfy_table::presets::NOTHING);
            table.add_rows(
                [headings].iter().chain(&rows).map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))),
            );
            table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
            writeln!(out, "{}", table.trim_fmt())?;
        }
        Ok(Answer::Good)
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn inert(cell: &str) -> String {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(cell))
}
