//! What the answers about issues and about pull requests have in common.

use serde::Deserialize;

/// Whether the settings name a login as trusted.
pub type IsListed<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authorship {
    /// `None` if the account was deleted.
    author: Option<Account>,
    author_association: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Account {
    pub login: String,
    #[serde(rename = "__typename", default)]
    kind: String,
}

impl Account {
    /// Whether the author is listed as trusted. GraphQL gives an app's name without the `[bot]`
    /// that GitHub shows everywhere else.
    fn is_named(&self, is_listed: IsListed) -> bool {
        is_listed(&self.login) || (self.kind == "Bot" && is_listed(&format!("{}[bot]", self.login)))
    }
}

impl Authorship {
    pub fn login(&self) -> &str {
        self.author.as_ref().map_or("ghost", |account| &account.login)
    }

    pub fn is_trusted(&self, is_listed: IsListed) -> bool {
        let belongs = matches!(&*self.author_association, "OWNER" | "MEMBER" | "COLLABORATOR");
        self.author.as_ref().is_some_and(|account| belongs || account.is_named(is_listed))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub nodes: Vec<T>,
    #[serde(default)]
    pub page_info: PageInfo,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageInfo {
    pub has_next_page: bool,
    pub end_cursor: Option<String>,
}

impl<T> Page<T> {
    /// The cursor from which to ask for more, if there is more.
    pub fn next(&self) -> Option<String> {
        self.page_info.end_cursor.clone().filter(|_| self.page_info.has_next_page)
    }

    pub fn add(&mut self, next: Self) {
        self.nodes.extend(next.nodes);
        self.page_info.has_next_page = next.page_info.has_next_page;
        // An empty page has no cursor. The old one is kept, since asking without one would start
        // over.
        if next.page_info.end_cursor.is_some() {
            self.page_info.end_cursor = next.page_info.end_cursor;
        }
    }
}
