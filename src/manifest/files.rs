//! Finds the files that paths stand for, and reads each once.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::{
    Error, Manifests, Source,
    limits::InputCounter,
    objects::{self, FileOrigin},
    text::{self, DecodedText},
};

/// The largest file. `kubectl get -o yaml` prints about 65 MiB for 5,000 Nodes, and `-o json` twice
/// as much.
const MAX_FILE_MIB: u64 = 256;

/// Reads files, directories and, for `-`, standard input.
///
/// Directories are searched to any depth, in the order of names, for `.yaml`, `.yml` and `.json` files.
/// A path that holds no manifests is an error, so that a wrong path never passes for a clean one.
pub fn read(paths: &[PathBuf]) -> Manifests {
    let mut reader = FileReader::default();
    for path in paths {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { Path::new("<stdin>") } else { path };
        let found = if is_stdin {
            reader.add_text(
                name,
                text::read_stream(io::stdin().lock(), MAX_FILE_MIB),
                FileOrigin::Named,
            )
        } else if path.is_dir() {
            reader.read_directory(path)
        } else {
            // A pipe, such as the shell's `<(…)`, has no real path.
            let real = fs::canonicalize(path).unwrap_or_else(|_| path.clone());
            reader.read_file(path, real, FileOrigin::Named)
        };
        if found {
            continue;
        }
        let message = if is_chart(path) {
            "this is a Helm chart: render it with `helm template`, and pass the output"
        } else {
            "no Kubernetes manifests found (YAML or JSON with an apiVersion and a kind)"
        };
        reader.add_error(name, message.to_owned());
    }
    reader.manifests
}

/// Its methods return whether they met a manifest, readable or not.
#[derive(Default)]
struct FileReader {
    manifests: Manifests,
    /// The real path of each file that was read, and whether it held a manifest. Paths may overlap,
    /// and links may lead to one file many times.
    files: HashMap<PathBuf, bool>,
    counter: InputCounter,
}

impl FileReader {
    /// A linked directory gets a walk of its own from its real path, since the system resolves only
    /// about 40 links in one path.
    fn read_directory(&mut self, directory: &Path) -> bool {
        let start_walk = |name: PathBuf, root: PathBuf| {
            let walk = WalkDir::new(&root).sort_by_file_name().into_iter();
            (name, root, walk)
        };
        // Each directory is entered once: links may form loops, or double the paths at every level.
        let mut entered = HashSet::new();
        let root = fs::canonicalize(directory).unwrap_or_else(|_| directory.to_owned());
        let mut walks = vec![start_walk(directory.to_owned(), root)];
        let mut found = false;
        while let Some((root_name, root, walk)) = walks.last_mut() {
            let Some(entry) = walk.next() else {
                walks.pop();
                continue;
            };
            let path = entry
                .as_ref()
                .map_or_else(|error| error.path().unwrap_or(root), DirEntry::path);
            let mut name = root_name.clone();
            name.extend(path.strip_prefix(&*root).unwrap_or(path));
            let result = match entry {
                Ok(entry) if entry.file_type().is_dir() => {
                    let is_git = entry.depth() > 0 && entry.file_name() == ".git";
                    if is_git || is_chart(entry.path()) || !entered.insert(entry.into_path()) {
                        walk.skip_current_dir();
                    }
                    continue;
                }
                Ok(entry) if entry.file_name() == ".git" => continue,
                Ok(entry) if entry.path_is_symlink() && entry.path().is_dir() => {
                    fs::canonicalize(entry.path())
                        .map(|real| walks.push(start_walk(name.clone(), real)))
                }
                Ok(entry) if has_manifest_extension(&name) => resolve_regular_file(entry.path())
                    .map(|real| found |= self.read_file(&name, real, FileOrigin::Found)),
                Ok(_) => continue,
                Err(error) => Err(error
                    .into_io_error()
                    .unwrap_or_else(|| io::ErrorKind::Other.into())),
            };
            if let Err(cause) = result {
                self.add_error(&name, format!("cannot be read: {cause}"));
                found = true;
            }
        }
        found
    }

    fn read_file(&mut self, name: &Path, real: PathBuf, origin: FileOrigin) -> bool {
        match self.files.get(&real) {
            Some(true) => return true,
            Some(false) if origin == FileOrigin::Found => return false,
            _ => {}
        }
        let found = self.add_text(name, text::read_file(&real, MAX_FILE_MIB), origin);
        self.files.insert(real, found);
        found
    }

    fn add_text(
        &mut self,
        name: &Path,
        decoded: io::Result<DecodedText>,
        origin: FileOrigin,
    ) -> bool {
        let DecodedText { text, invalid_line } = match decoded {
            Ok(decoded) => decoded,
            Err(cause) => {
                self.add_error(name, format!("cannot be read: {cause}"));
                return true;
            }
        };

        let Manifests { objects, errors } =
            objects::collect(&name.to_string_lossy(), &text, origin, &mut self.counter);
        let found = !objects.is_empty() || !errors.is_empty();
        if invalid_line.is_some() && (found || origin == FileOrigin::Named) {
            let at = Source {
                file: name.to_string_lossy().into(),
                line: invalid_line,
            };
            self.manifests.errors.push(Error {
                at,
                message: text::ENCODING_ERROR.to_owned(),
            });
            return true;
        }
        self.manifests.objects.extend(objects);
        self.manifests.errors.extend(errors);
        found
    }

    fn add_error(&mut self, name: &Path, message: String) {
        let at = Source {
            file: name.to_string_lossy().into(),
            line: None,
        };
        self.manifests.errors.push(Error { at, message });
    }
}

/// The real path of a file. Opening a pipe would wait for a writer that may never come.
fn resolve_regular_file(path: &Path) -> io::Result<PathBuf> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other(
            "it is a pipe, socket or device, and a folder is searched only for files",
        ));
    }
    fs::canonicalize(path)
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}

/// A chart's templates are not YAML until Helm has rendered them.
fn is_chart(directory: &Path) -> bool {
    directory.join("Chart.yaml").is_file() && directory.join("templates").is_dir()
}
