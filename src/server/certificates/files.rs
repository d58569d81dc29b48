//! Follows mounted files.
//!
//! They are read again and compared, not watched: the kubelet updates a Secret's volume by swapping
//! a symlink above them, which a watch on the files never sees.

use std::{fs, path::PathBuf, time::Duration};

use super::Error;

/// Nothing beside the minute that a kubelet may take to update a volume.
const INTERVAL: Duration = Duration::from_secs(1);

/// Passes the files' contents to `load` now, and returns a task that does so again whenever they
/// change.
///
/// Only the first failure is returned. A later one is logged once, and what was loaded last stays
/// in use.
pub fn follow<const N: usize>(
    paths: [PathBuf; N],
    load: impl Fn(&[Vec<u8>; N]) -> Result<(), Error> + Send + 'static,
) -> Result<impl Future<Output = ()> + Send + 'static, Error> {
    let mut loaded = None;
    let mut refresh = move || {
        let contents = read(&paths)?;
        if loaded.as_ref() != Some(&contents) {
            load(&contents).map_err(|cause| {
                let files = paths
                    .each_ref()
                    .map(|path| path.display().to_string())
                    .join(" and ");
                Error::Unusable {
                    files,
                    cause: cause.into(),
                }
            })?;
            loaded = Some(contents);
        }
        Ok::<_, Error>(())
    };
    refresh()?;
    Ok(async move {
        let mut reported = None;
        loop {
            tokio::time::sleep(INTERVAL).await;
            let problem = refresh().err().map(|error| error.to_string());
            if let Some(error) = &problem
                && problem != reported
            {
                tracing::warn!(error, "keeping the certificates in use");
            }
            reported = problem;
        }
    })
}

/// These are a few kilobytes in memory-backed volumes, so reading them does not hold up the
/// runtime.
fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], Error> {
    let mut contents = [const { Vec::new() }; N];
    for (content, path) in contents.iter_mut().zip(paths) {
        *content = fs::read(path).map_err(|cause| Error::File {
            verb: "read",
            path: path.clone(),
            cause,
        })?;
    }
    Ok(contents)
}
