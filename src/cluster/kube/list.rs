//! Lists, read as they arrive. The API server cuts pages by count, and 250 objects can take 375 MB,
//! so no page is ever in memory: only the one object that is being read.

use futures::AsyncBufReadExt;
use kube::core::{Request, params::ListParams};
use serde::{Deserialize, de::Error as _};

use super::{CALL_TIMEOUT, Kube, to_decode_error};
use crate::cluster::Error;

/// Objects in one page, which the API server does hold whole.
pub const PAGE_SIZE: u32 = 250;

/// The most JSON in one object. By default etcd stores 1.5 MiB, and escapes can make that six times
/// as long.
const MAX_OBJECT_BYTES: usize = 16 << 20;

/// The versions of `resource.k8s.io` that can be read, newest first. Before 1.34 a cluster has a
/// beta, or none.
const DEVICE_API_VERSIONS: [&str; 3] = ["v1", "v1beta2", "v1beta1"];

/// A list that was read to its end.
pub(super) struct Listed {
    /// Where it was found.
    pub path: String,
    /// Its `resourceVersion`.
    pub version: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Kube {
    /// Passes each object of a list to `each`.
    pub(super) async fn each(
        &self,
        path: String,
        params: ListParams,
        each: impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<(), Error> {
        self.each_at(&path, params, each).await.map(drop)
    }

    /// The same, for a list that is to be watched.
    pub(super) async fn each_at(
        &self,
        path: &str,
        params: ListParams,
        mut each: impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<Listed, Error> {
        let listed = self.pages(path, params, &mut each).await?;
        match listed {
            Some(listed) => Ok(listed),
            None => Err(self.not_served(path).await),
        }
    }

    /// The same for a path below `resource.k8s.io`, such as `deviceclasses`. `None` if the cluster
    /// has no such API.
    pub(super) async fn each_in_device_api(
        &self,
        resource: &str,
        params: ListParams,
        mut each: impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<Option<Listed>, Error> {
        for version in DEVICE_API_VERSIONS {
            let path = format!("/apis/resource.k8s.io/{version}/{resource}");
            if let Some(listed) = self.pages(&path, params.clone(), &mut each).await? {
                return Ok(Some(listed));
            }
        }
        Ok(None)
    }

    /// The `resourceVersion` that a list would have now.
    pub(super) async fn current_version(&self, path: &str) -> Result<Option<u64>, Error> {
        let page = self
            .page(path, &ListParams::default().limit(1), &mut |_| Ok(()))
            .await?;
        Ok(page.and_then(|page| page.resource_version.parse().ok()))
    }

    /// `None` if the API server does not serve the path.
    async fn pages(
        &self,
        path: &str,
        params: ListParams,
        each: &mut impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<Option<Listed>, Error> {
        let mut params = params.limit(PAGE_SIZE);
        loop {
            match self.page(path, &params, each).await? {
                None if params.continue_token.is_none() => return Ok(None),
                None => return Err(Error::Unavailable(format!("it stopped serving {path}"))),
                Some(page) if page.r#continue.is_empty() => {
                    return Ok(Some(Listed {
                        path: path.to_owned(),
                        version: page.resource_version,
                    }));
                }
                Some(page) => params.continue_token = Some(page.r#continue),
            }
        }
    }

    async fn page(
        &self,
        path: &str,
        params: &ListParams,
        each: &mut impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<Option<PageMetadata>, Error> {
        let request = Request::new(path)
            .list(params)
            .map_err(|error| Error::Refused(error.to_string()))?;
        let mut body = match in_time(self.client.request_stream(request)).await? {
            Ok(body) => Box::pin(body),
            Err(kube::Error::Api(status)) => {
                return match status.code {
                    404 => Ok(None),
                    400 | 403 | 413 | 422 => Err(Error::Refused(status.message)),
                    _ => Err(Error::Unavailable(status.message)),
                };
            }
            Err(error) => return Err(Error::Unavailable(error.to_string())),
        };
        let mut splitter = Splitter::default();
        loop {
            let bytes = in_time(body.fill_buf())
                .await?
                .map_err(|error| Error::Unavailable(error.to_string()))?;
            if bytes.is_empty() {
                return splitter.finish().map(Some).map_err(to_decode_error);
            }
            splitter.feed(bytes, each).map_err(to_decode_error)?;
            let read = bytes.len();
            body.consume_unpin(read);
        }
    }
}

/// Waits for the next thing that the API server sends, but not for ever.
pub(super) async fn in_time<T>(next: impl Future<Output = T>) -> Result<T, Error> {
    let silent = |_| Error::Unavailable(format!("nothing came in {} s", CALL_TIMEOUT.as_secs()));
    tokio::time::timeout(CALL_TIMEOUT, next)
        .await
        .map_err(silent)
}

/// Finds where each item of a page starts and ends, in JSON that comes in pieces. serde checks the
/// JSON itself.
#[derive(Default)]
struct Splitter {
    /// The page without its items.
    envelope: Vec<u8>,
    /// As much as has come of the present item.
    item: Vec<u8>,
    /// How many objects and arrays are open.
    depth: usize,
    /// Whether the open field of the page is an array, as only `items` is.
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl Splitter {
    fn feed(
        &mut self,
        bytes: &[u8],
        each: &mut impl FnMut(&str) -> Result<(), serde_json::Error>,
    ) -> Result<(), serde_json::Error> {
        for &byte in bytes {
            let before = self.depth;
            self.step(byte);
            if !self.in_items || before == 1 || self.depth == 1 {
                self.envelope.push(byte);
            } else if before > 2 || self.depth > 2 {
                self.item.push(byte);
                if self.depth == 2 {
                    each(str::from_utf8(&self.item).map_err(serde_json::Error::custom)?)?;
                    self.item.clear();
                }
            }
        }
        if self.item.len().max(self.envelope.len()) > MAX_OBJECT_BYTES {
            return Err(serde_json::Error::custom(format!(
                "an object is above {} MiB",
                MAX_OBJECT_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == 2 {
                    self.in_items = byte == b'[';
                }
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.in_items &= self.depth >= 2;
            }
            _ => {}
        }
    }

    /// It fails if the page was cut short.
    fn finish(self) -> Result<PageMetadata, serde_json::Error> {
        serde_json::from_slice(&self.envelope).map(|page: Page| page.metadata)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn split(page: &[u8], piece: usize) -> Result<(Vec<Value>, String), serde_json::Error> {
        let mut splitter = Splitter::default();
        let mut items = Vec::new();
        for bytes in page.chunks(piece) {
            splitter.feed(bytes, &mut |json| {
                serde_json::from_str(json).map(|item| items.push(item))
            })?;
        }
        Ok((items, splitter.finish()?.r#continue))
    }

    #[test]
    fn items_are_found_wherever_the_pieces_end_and_a_page_that_is_cut_short_is_an_error() {
        let items = vec![
            json!({"a": "}]\\\"{é\\", "items": [{"b": []}]}),
            json!({}),
            json!({"c": [[1], 2]}),
        ];
        let page = json!({"apiVersion": "[v1", "items": items, "metadata": {"continue": "next]"}});
        for text in [page.to_string(), format!("{page:#}")] {
            for at in 1..text.len() {
                assert_eq!(
                    split(text.as_bytes(), at).unwrap(),
                    (items.clone(), "next]".to_owned())
                );
                assert!(split(&text.as_bytes()[..at], 7).is_err(), "cut at {at}");
            }
        }
        assert_eq!(
            split(br#"{"metadata": {}, "items": null}"#, 5).unwrap(),
            (Vec::new(), String::new())
        );
    }
}
