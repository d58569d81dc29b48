//! Prints one benchmark's figures as they come, and saves them as a table of the manual.

use std::{
    env,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use crate::{figure::Figure, harness::repository};

pub struct Report {
    name: String,
    figures: Vec<Figure>,
    /// An SVG document.
    pub plot: Option<String>,
}

impl Report {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            figures: Vec::new(),
            plot: None,
        }
    }

    pub fn add(&mut self, figure: Figure) {
        let line = format!(
            "    {:<26} {:<26} {}",
            figure.to_string(),
            figure.behind,
            figure.verdict()
        );
        println!("  {}\n{}", figure.what, line.trim_end());
        self.figures.push(figure);
    }

    pub fn missed(&self) -> usize {
        self.figures
            .iter()
            .filter(|figure| figure.is_missed())
            .count()
    }

    /// Writes the table and the plot under `target`, and with `UPDATE` set into the manual too.
    /// Returns the table's path.
    pub fn save(&self) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("performance");
        let (file, table) = (folder.join(format!("{}.md", self.name)), self.table());
        fs::create_dir_all(&folder).unwrap();
        fs::write(&file, &table).unwrap();
        self.save_plot(&folder);
        if env::var_os("UPDATE").is_some() {
            let page = repository("docs/performance.md");
            let (text, start) = (
                fs::read_to_string(&page).unwrap(),
                format!("<!-- benches/run {} -->\n", self.name),
            );
            let (before, rest) = text
                .split_once(&start)
                .expect("the page has a place for each table");
            let after = &rest[rest.find("<!-- end -->").expect("each place has an end")..];
            let plot = self
                .plot
                .is_some()
                .then(|| format!("![The plot](performance-{}.svg)\n\n", self.name));
            fs::write(
                page,
                format!(
                    "{before}{start}\n{}{table}\n{after}",
                    plot.unwrap_or_default()
                ),
            )
            .unwrap();
            self.save_plot(&repository("docs"));
        }
        file
    }

    fn save_plot(&self, folder: &Path) {
        if let Some(plot) = &self.plot {
            fs::write(folder.join(format!("performance-{}.svg", self.name)), plot).unwrap();
        }
    }

    fn table(&self) -> String {
        let mut table = "| What | Result | From | Target |\n| --- | --- | --- | --- |\n".to_owned();
        for figure in &self.figures {
            writeln!(
                table,
                "| {} | {figure} | {} | {} |",
                figure.what,
                figure.behind,
                figure.verdict()
            )
            .unwrap();
        }
        table
    }
}
