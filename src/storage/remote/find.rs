//! From URLs to objects.

use std::io;
use std::io::ErrorKind::{InvalidInput, NotFound, PermissionDenied, Unsupported};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};

use super::clients::Clients;
use super::network::{Retries, random_word, spawn};
use super::store::Location;
use super::{Object, Remote, RemoteFile, redacted};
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

/// Each URL in turn, without what may be secret, and its objects. Many are asked for at once.
pub(crate) fn find(
    urls: Vec<String>,
    remote: &Remote,
) -> Result<impl Iterator<Item = (String, Result<Vec<Match>>)>> {
    remote.check()?;
    // Before any request, since the first could already go to the wrong server.
    remote.check_origins(&urls)?;
    let (shared, mut clients) = (Arc::new(remote.clone()), Clients::default());
    let each = urls.into_iter().map(move |url| {
        let (location, remote, url) =
            (clients.location(&url, &shared), shared.clone(), redacted(&url));
        let found = spawn(async move { location?.objects(remote).await });
        found.map(move |found| (url.clone(), found.map_err(|error| error.context(url))))
    });
    let mut found = Box::pin(stream::iter(each).buffered(remote.max_requests));
    Ok(std::iter::from_fn(move || wait(found.next())))
}

fn unlisted(error: io::Error) -> Error {
    match error.kind() {
        NotFound | InvalidInput | Unsupported => Error::setup(error),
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
            Err(error) => is_glob || matches!(error.kind(), NotFound | PermissionDenied),
        };
        let (folder, name) = match key.find(['*', '?', '[']) {
            Some(wildcard) => key[..wildcard].rsplit_once('/').unwrap_or(("", &key[..wildcard])),
            None => (key, ""),
        };
        let listed = match named.as_ref().is_none_or(may_be_folder) {
            true => self.list(folder.trim_end_matches('/'), name, &remote).await,
            false => Ok(Vec::new()),
        };
        // A download link such as `/download/?id=1` only looks like a folder.
        let may_be_link = !is_name && !is_glob && !self.query.is_empty();
        let is_unlisted =
            listed.as_ref().map_or_else(|error| error.kind() == Unsupported, Vec::is_empty);
        let named = if may_be_link && is_unlisted { Some(self.stat(&remote).await) } else { named };
        let is_folder = listed.iter().flatten().any(|object| is_inside(&object.key, key));
        let mut objects = match (named, listed) {
            (Some(Ok(object)), _) if !is_folder => {
                return Ok(vec![Match { file: self.listed(object, &remote), below: 0 }]);
            }
            // A listing's refusal says more, since the answer to a HEAD has no body.
            (_, Err(error)) if error.kind() != Unsupported => {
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
        let mut found = Vec::new();
        for object in (0..objects.len()).filter(|&at| !is_marker(at)).map(|at| &objects[at]) {
            let Some(below) = pattern.below(&object.key) else { continue };
            // What may yet be left out as hidden or as a marker is only refused if it is read.
            if !names(&object.key).skip(named).any(|name| name.starts_with(['.', '_'])) {
                self.store.check_key(&object.key).map_err(unlisted)?;
            }
            let unnamed = names(&object.key).count().saturating_sub(named);
            let file = Listed { unnamed, ..self.listed(object.clone(), &remote) };
            found.push(Match { file, below });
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

    /// The objects below `folder` whose next name starts with `name`, and maybe others. After a
    /// failure, it goes on from the page that failed.
    async fn list(&self, folder: &str, name: &str, remote: &Remote) -> io::Result<Vec<Object>> {
        let prefix = if folder.is_empty() { name.into() } else { format!("{folder}/{name}") };
        let (mut retries, mut objects, mut token) = (Retries::of_first(remote), Vec::new(), None);
        loop {
            match self.store.page(&prefix, token.as_deref(), remote.idle_timeout).await {
                Ok((page, next)) => {
                    objects.extend(page);
                    (retries, token) = (Retries::new(remote), next);
                    if token.is_none() {
                        return Ok(objects);
                    }
                }
                Err(error) => retries.pause(error).await?,
            }
        }
    }

    fn listed(&self, object: Object, remote: &Arc<Remote>) -> Listed {
        let name = format!("{}{}", self.root, object.key);
        let (size, stamp) = (object.size, object.version.clone().unwrap_or_default());
        let with_url = |digest: Digest| digest.bytes(name.as_bytes()).bytes(self.query.as_bytes());
        let half = |salt| with_url(Digest::default().word(salt).word(size)).bytes(stamp.as_bytes());
        // The cache then serves only the epochs of this listing.
        let salt = if object.hides_changes { random_word() } else { 1 };
        let file = Arc::new(RemoteFile {
            store: self.store.clone(),
            object,
            remote: remote.clone(),
            name: redacted(&name),
            id: format!("{:016x}{:016x}", half(0).finish(), half(salt).finish()),
            url_id: with_url(Digest::default()).finish(),
            process: Process::current(),
        });
        Listed {
            path: file.name.clone().into(),
            size,
            stamp,
            remote: Some(file),
            ..Listed::default()
        }
    }
}

fn is_inside(key: &str, folder: &str) -> bool {
    key.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}
