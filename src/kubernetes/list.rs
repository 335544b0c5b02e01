//! Consistent lists, page by page.

use std::io::BufReader;
use std::marker::PhantomData;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::ListParams;
use kube::core::Request;
use kube::{Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::SyncIoBridge;

use super::call::{KubeError, call, call_within};

const PAGE_SIZE: u32 = 500;
/// A page of large objects has hundreds of megabytes.
const PAGE_DEADLINE: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 64 * 1024;

/// Some objects of one kind, to list or to watch.
pub struct Query<K> {
    pub(super) client: Client,
    pub(super) request: Request,
    pub(super) labels: Option<String>,
    kind: PhantomData<fn() -> K>,
}

#[derive(Deserialize)]
struct Page<K> {
    metadata: ListMeta,
    items: Option<Vec<K>>,
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static> Query<K> {
    /// All objects of the kind, in one namespace or in all.
    pub fn new(client: Client, namespace: Option<&str>) -> Self {
        Self { client, request: Request::new(K::url_path(&(), namespace)), labels: None, kind: PhantomData }
    }

    /// Only those that match a label selector.
    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self { labels: Some(selector.into()), ..self }
    }

    /// Passes each object to `each`, and returns the list's resource version.
    pub async fn list(&self, mut each: impl FnMut(K)) -> Result<String, KubeError> {
        let mut params =
            ListParams { label_selector: self.labels.clone(), ..ListParams::default().limit(PAGE_SIZE) };
        loop {
            let page = self.page(&params).await?;
            page.items.into_iter().flatten().for_each(&mut each);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    /// Parses a page as it arrives, so that only the fields of `K` are ever in memory.
    async fn page(&self, params: &ListParams) -> Result<Page<K>, KubeError> {
        let open = async {
            self.client.request_stream(self.request.list(params).map_err(kube::Error::BuildRequest)?).await
        };
        let mut body = Box::pin(call("list", K::plural(&()), open).await?.compat());
        // The parser's thread ends when the writing half is dropped, even if this call is cancelled.
        let (reader, mut writer) = tokio::io::duplex(BUFFER_BYTES);
        let reader = BufReader::with_capacity(BUFFER_BYTES, SyncIoBridge::new(reader));
        let parser = tokio::task::spawn_blocking(move || serde_json::from_reader(reader));
        let parse = async move {
            let copied = tokio::io::copy(&mut body, &mut writer).await;
            drop(writer);
            match (parser.await.map_err(|error| kube::Error::Service(error.into()))?, copied) {
                (Err(error), Err(cause)) if serde_json::Error::is_eof(&error) => {
                    Err(kube::Error::ReadEvents(cause))
                }
                (parsed, _) => parsed.map_err(kube::Error::SerdeError),
            }
        };
        call_within(PAGE_DEADLINE, "list", K::plural(&()), parse).await
    }
}
