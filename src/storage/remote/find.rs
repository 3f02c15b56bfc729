//! From URLs to objects.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};

use super::network::{Retries, random_word, spawn};
use super::store::{Location, Prefix};
use super::{Object, Remote, RemoteFile, redacted, split_scheme};
use crate::error::{Error, Result};
use crate::random::digest::Digest;
use crate::storage::file::Listed;
use crate::storage::wildcards::{KeyPattern, is_pattern, names};
use crate::system::fork::Process;
use crate::system::sync::wait;

/// An object that a URL stands for.
pub(crate) struct Match {
    pub file: Listed,
    /// How many of its key's names lie below the folder that the URL names or matches.
    pub below: usize,
}

/// Finds the objects of URLs. Those of one host or bucket share their connections.
pub(crate) struct Finder {
    remote: Arc<Remote>,
    #[cfg(feature = "http")]
    clients: super::clients::Clients,
}

impl Finder {
    pub fn new(remote: &Remote) -> Result<Self> {
        remote.check()?;
        Ok(Self {
            remote: Arc::new(remote.clone()),
            #[cfg(feature = "http")]
            clients: Default::default(),
        })
    }

    /// Each URL in turn, without what may be secret, and its objects. Many are asked for at once.
    pub fn find(
        &mut self,
        mut urls: Vec<String>,
    ) -> impl Iterator<Item = (String, Result<Vec<Match>>)> {
        let at_once = self.remote.max_requests;
        // Before any request, since the first could already go to the wrong server.
        let refused = self.remote.check_origins(&urls).err();
        let refused =
            refused.and_then(|error| Some((redacted(&urls.drain(..).next()?), Err(error))));
        let each = urls.into_iter().map(|url| {
            let (location, remote, url) =
                (self.location(&url), self.remote.clone(), redacted(&url));
            spawn(async move { location?.objects(remote).await }).map(|found| {
                let found = found.map_err(|error| error.context(&url));
                (url, found)
            })
        });
        let mut found = Box::pin(stream::iter(each).buffered(at_once));
        refused.into_iter().chain(std::iter::from_fn(move || wait(found.next())))
    }

    fn location(&mut self, url: &str) -> Result<Location> {
        if let Some((root, store)) = self.remote.own_store(url) {
            let key = url.get(root.len()..).unwrap_or_default().into();
            return Ok(Location {
                store: store.clone(),
                root: root.clone(),
                query: String::new(),
                key,
            });
        }
        let (scheme, _rest) = split_scheme(url).ok_or_else(|| Error::setup("this is not a URL"))?;
        let scheme = scheme.to_lowercase();
        let feature = match &*scheme {
            "http" | "https" => "http",
            "s3" | "s3a" => "s3",
            "gs" => "gcs",
            "az" | "azure" | "abfs" | "abfss" => "azure",
            _ => {
                return Err(Error::setup(format!(
                    "{scheme}:// is not known: give it a store through `Remote::store`"
                )));
            }
        };
        #[cfg(feature = "http")]
        if feature == "http" {
            return self.clients.on_the_web(&scheme, _rest, &self.remote);
        }
        #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
        if let Some(location) = self.clients.in_a_cloud(feature, &scheme, _rest, &self.remote)? {
            return Ok(location);
        }
        Err(Error::setup(format!("{scheme}:// URLs need batchline's feature \"{feature}\"")))
    }
}

fn unlisted(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::InvalidInput | ErrorKind::Unsupported => {
            Error::setup(error)
        }
        _ => Error::fatal(error),
    }
}

impl Location {
    /// An object, or else the files below a folder or a glob's matches, as on a disk.
    async fn objects(self, remote: Arc<Remote>) -> Result<Vec<Match>> {
        let _permit = remote.permit().await;
        let (key, is_glob) = (self.key.trim_end_matches('/'), is_pattern(&self.key));
        let is_name = !key.is_empty() && key == self.key && !key.contains('*');
        let named = if is_name { Some(self.stat(&remote).await) } else { None };
        // An empty object can mark a folder, and a policy for `folder/*` denies `folder` itself.
        let may_be_folder = |found: &io::Result<Object>| match found {
            Ok(object) => object.size == 0,
            Err(error) => {
                is_glob || matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
            }
        };
        let (folder, name) = match key.find(['*', '?', '[']) {
            Some(wildcard) => key[..wildcard].rsplit_once('/').unwrap_or(("", &key[..wildcard])),
            None => (key, ""),
        };
        let listed = match named.as_ref().is_none_or(may_be_folder) {
            true => self.list(Prefix { folder: folder.trim_end_matches('/'), name }, &remote).await,
            false => Ok(Vec::new()),
        };
        // A download link such as `/download/?id=1` only looks like a folder.
        let may_be_link = !is_name && !is_glob && !self.query.is_empty();
        let is_unlisted = listed
            .as_ref()
            .map_or_else(|error| error.kind() == ErrorKind::Unsupported, Vec::is_empty);
        let named = if may_be_link && is_unlisted { Some(self.stat(&remote).await) } else { named };
        let is_folder = listed.iter().flatten().any(|object| is_inside(&object.key, key));
        let mut objects = match (named, listed) {
            (Some(Ok(object)), _) if !is_folder => {
                return Ok(vec![Match { file: self.listed(object, &remote), below: 0 }]);
            }
            // A listing's refusal says more, since the answer to a HEAD has no body.
            (_, Err(error)) if error.kind() != ErrorKind::Unsupported => {
                return Err(unlisted(error));
            }
            (Some(Err(missing)), _) if !is_folder && !is_glob => return Err(unlisted(missing)),
            (_, listed) => listed.map_err(unlisted)?,
        };
        // A name that exists is taken as it is, whatever brackets it holds.
        let exists = is_folder || objects.iter().any(|object| object.key == key);
        let pattern = KeyPattern::new(&self.key, exists)?;
        objects.sort_unstable_by(|a, b| a.key.split('/').cmp(b.key.split('/')));
        let is_marker = |at: usize| {
            let Object { key, size, .. } = &objects[at];
            let has_files = objects.get(at + 1).is_some_and(|next| is_inside(&next.key, key));
            key.ends_with('/') || (*size == 0 && (key == folder || has_files))
        };
        let named = names(if exists { key } else { folder }).count();
        let matched = |object: &Object| {
            let below = pattern.below(&object.key)?;
            let unnamed = names(&object.key).count().saturating_sub(named);
            Some(Match { file: Listed { unnamed, ..self.listed(object.clone(), &remote) }, below })
        };
        let files = (0..objects.len()).filter(|&at| !is_marker(at));
        let mut found = Vec::new();
        for object in files.map(|at| &objects[at]) {
            let Some(file) = matched(object) else { continue };
            // What may yet be left out as hidden or as a marker is only refused if it is read.
            if !names(&object.key).skip(named).any(|name| name.starts_with(['.', '_'])) {
                self.store.check_key(&object.key).map_err(unlisted)?;
            }
            found.push(file);
        }
        match (found.is_empty(), is_glob) {
            (false, _) => Ok(found),
            (true, true) => Err(Error::setup("no file matches this pattern")),
            (true, false) => Err(Error::setup("this folder holds no data files")),
        }
    }

    async fn stat(&self, remote: &Remote) -> io::Result<Object> {
        let mut retries = Retries::of_first(remote);
        loop {
            match self.store.stat(&self.key, remote.idle_timeout).await {
                Err(error) => retries.pause(error).await?,
                found => return found,
            }
        }
    }

    /// After a failure, it goes on from the page that failed.
    async fn list(&self, prefix: Prefix<'_>, remote: &Remote) -> io::Result<Vec<Object>> {
        let (mut retries, mut objects, mut token) = (Retries::of_first(remote), Vec::new(), None);
        loop {
            match self.store.page(prefix, token.as_deref(), remote.idle_timeout).await {
                Ok(page) => {
                    objects.extend(page.objects);
                    (retries, token) = (Retries::new(remote), page.next);
                    if token.is_none() {
                        return Ok(objects);
                    }
                }
                Err(error) => retries.pause(error).await?,
            }
        }
    }

    fn listed(&self, object: Object, remote: &Arc<Remote>) -> Listed {
        let (name, stamp) =
            (format!("{}{}", self.root, object.key), object.version.clone().unwrap_or_default());
        let url_id = Digest::default().bytes(name.as_bytes()).bytes(self.query.as_bytes()).finish();
        let half = |salt| {
            let parts = [&name, &self.query, &stamp].into_iter();
            parts
                .fold(Digest::default().word(salt).word(object.size), |sum, part| {
                    sum.bytes(part.as_bytes())
                })
                .finish()
        };
        // The cache then serves only the epochs of this listing.
        let salt = if object.hides_changes { random_word() } else { 1 };
        let (id, size, name) =
            (format!("{:016x}{:016x}", half(0), half(salt)), object.size, redacted(&name));
        let file = RemoteFile {
            store: self.store.clone(),
            object,
            remote: remote.clone(),
            name: name.clone(),
            id,
            url_id,
            process: Process::current(),
        };
        Listed::new(name.into(), size, stamp, Some(Arc::new(file)))
    }
}

fn is_inside(key: &str, folder: &str) -> bool {
    key.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}
