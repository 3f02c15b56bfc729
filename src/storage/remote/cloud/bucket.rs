//! A cloud's bucket, which is listed page by page and may be in another region than was thought.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_stream::try_stream;
use async_trait::async_trait;
use object_store::ObjectStore;
use object_store::list::{PaginatedListOptions, PaginatedListStore};

use super::keys::unescaped;
use super::requests::ForListing;
use crate::error::Result;
use crate::storage::remote::failure::{Failure, io_error};
use crate::storage::remote::network::with_timeout;
use crate::storage::remote::objects::{Objects, object, path};
use crate::storage::remote::store::{AnyStore, Body, Page};
use crate::storage::remote::{Object, Store};
use crate::system::sync::lock;

pub(super) trait Client: ObjectStore + PaginatedListStore {}

impl<S: ObjectStore + PaginatedListStore> Client for S {}

/// Makes a client for a region, or for the one that is configured.
type Connect = Box<dyn Fn(Option<&str>) -> Result<Arc<dyn Client>> + Send + Sync>;

pub(super) struct Bucket {
    connect: Connect,
    /// With the region that the server has named, if it has.
    client: Mutex<(Arc<dyn Client>, Option<String>)>,
    /// S3's directory buckets list no other prefix than a folder.
    lists_only_folders: bool,
}

impl Bucket {
    pub fn new(url: &str, connect: Connect) -> Result<Self> {
        let client = Mutex::new((connect(None)?, None));
        Ok(Self { connect, client, lists_only_folders: url.ends_with("--x-s3/") })
    }

    fn client(&self) -> Arc<dyn Client> {
        lock(&self.client).0.clone()
    }

    /// Makes a request, and makes it again if the server names another region.
    async fn in_its_region<T, F: Future<Output = io::Result<T>>>(
        &self,
        timeout: Duration,
        request: impl Fn(Arc<dyn Client>) -> F,
    ) -> io::Result<T> {
        let error = match with_timeout(timeout, request(self.client())).await {
            Err(error) => error,
            answer => return answer,
        };
        let Some(Failure::OtherRegion(region)) = error.get_ref().and_then(|it| it.downcast_ref())
        else {
            return Err(error);
        };
        {
            let mut client = lock(&self.client);
            if client.1.as_ref() != Some(region) {
                let moved = (self.connect)(Some(region)).map_err(io::Error::other)?;
                *client = (moved, Some(region.clone()));
            }
        }
        with_timeout(timeout, request(self.client())).await
    }
}

async fn page_of(client: Arc<dyn Client>, prefix: &str, token: Option<&str>) -> io::Result<Page> {
    let mut options =
        PaginatedListOptions { page_token: token.map(Into::into), ..Default::default() };
    options.extensions.insert(ForListing);
    let page = client.list_paginated(Some(prefix).filter(|it| !it.is_empty()), options);
    let page = page.await.map_err(io_error)?;
    let next = page.page_token.filter(|next| !next.is_empty());
    if next.is_some() && next.as_deref() == token {
        let text = "the server gives the same page of the listing again and again";
        return Err(io::Error::new(ErrorKind::InvalidData, text));
    }
    let objects = page.result.objects.iter().map(object);
    let objects = objects.map(|object| Object { key: unescaped(&object.key), ..object });
    Ok((objects.collect(), next))
}

#[async_trait]
impl AnyStore for Bucket {
    async fn stat(&self, key: &str, timeout: Duration) -> io::Result<Object> {
        let stat = |client: Arc<dyn Client>| async { Store::stat(&Objects(client), key).await };
        self.in_its_region(timeout, stat).await
    }

    fn read<'a>(&'a self, object: &'a Object, bytes: Range<u64>) -> Body<'a> {
        Box::pin(try_stream! {
            let objects = Objects(self.client());
            for await piece in Store::read(&objects, object, bytes) {
                yield piece?;
            }
        })
    }

    async fn page(&self, prefix: &str, token: Option<&str>, timeout: Duration) -> io::Result<Page> {
        let prefix = prefix.trim_end_matches(|c| self.lists_only_folders && c != '/');
        self.in_its_region(timeout, |client| page_of(client, prefix, token)).await
    }

    fn check_key(&self, key: &str) -> io::Result<()> {
        path(key).map(drop)
    }
}
